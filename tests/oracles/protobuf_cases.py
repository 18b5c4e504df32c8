"""Print seeded Protobuf schemas as JSON lines, with messages and rows from Google's package and Confluent's serializer.

Usage: protobuf_cases.py COUNT. A row is given as the schema's columns hold it.
"""

import importlib
import io
import json
import pkgutil
import random
import sys

import google.type
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, proto
from google.protobuf.descriptor_pb2 import EDITION_2023, FeatureSet, FieldDescriptorProto, FileDescriptorProto

Field = FieldDescriptorProto
# The range of each, without its upper end.
INTEGERS = {
    Field.TYPE_INT32: (-(2**31), 2**31),
    Field.TYPE_SINT32: (-(2**31), 2**31),
    Field.TYPE_SFIXED32: (-(2**31), 2**31),
    Field.TYPE_UINT32: (0, 2**32),
    Field.TYPE_FIXED32: (0, 2**32),
    Field.TYPE_INT64: (-(2**63), 2**63),
    Field.TYPE_SINT64: (-(2**63), 2**63),
    Field.TYPE_SFIXED64: (-(2**63), 2**63),
    Field.TYPE_UINT64: (0, 2**64),
    Field.TYPE_FIXED64: (0, 2**64),
}
SCALARS = [*INTEGERS, Field.TYPE_BOOL, Field.TYPE_FLOAT, Field.TYPE_DOUBLE, Field.TYPE_STRING, Field.TYPE_BYTES]
DEFAULTS = {Field.TYPE_SINT32: "-7", Field.TYPE_STRING: "x", Field.TYPE_BYTES: "y", Field.TYPE_DOUBLE: "-1.5"}
# Each has one value in a column, which is given here with the fields that it is made from.
WELL_KNOWN = {
    "google.protobuf.Timestamp": ({"seconds": 1700000000, "nanos": 5}, "2023-11-14T22:13:20.000000005Z"),
    "google.protobuf.Duration": ({"seconds": -3, "nanos": -500000000}, -3.5),
    "google.protobuf.FloatValue": ({"value": 0.5}, 0.5),
    "google.type.Date": ({"year": 2024, "month": 2, "day": 29}, "2024-02-29"),
}


def scalar_name(field_type):
    """As a .proto file spells it, such as sint32."""
    return Field.Type.Name(field_type).removeprefix("TYPE_").lower()


class Schema:
    """A random .proto file, built both as a descriptor, for Google's package, and as text, for the host."""

    def __init__(self, rng, syntax):
        self.rng = rng
        self.syntax = syntax
        self.file = FileDescriptorProto(name="own.proto", package="p", syntax=syntax)
        # The message types so far. A field may use only these, so no type is recursive.
        self.message_names = []

        if syntax == "editions":
            self.file.edition = EDITION_2023
            self.text = 'edition = "2023"; package p;'
        else:
            self.text = f'syntax = "{syntax}"; package p;'
        if syntax == "editions" and rng.random() < 0.5:
            self.file.options.features.field_presence = FeatureSet.IMPLICIT
            self.text += " option features.field_presence = IMPLICIT;"

        values = self.file.enum_type.add(name="E").value
        for name, number in [("A", 0), ("B", 5), ("C", -1)]:
            values.add(name=name, number=number)
        self.text += " enum E { A = 0; B = 5; C = -1; }"

        for index in range(3):
            self.add_message(self.file.message_type.add(name=f"M{index}"), f"p.M{index}")

    def set_type(self, field):
        """Give the field a random type, and return that type's name for the text."""
        choice = self.rng.random()
        if choice < 0.2 and self.message_names:
            field.type = Field.TYPE_MESSAGE
            field.type_name = "." + self.rng.choice(self.message_names)
        elif choice < 0.3:
            field.type = Field.TYPE_ENUM
            field.type_name = ".p.E"
        else:
            field.type = self.rng.choice(SCALARS)
        return field.type_name or scalar_name(field.type)

    def add_map(self, message, full_name, field):
        """Make the field a map, which a descriptor has as a repeated message of a key and a value."""
        entry = message.nested_type.add(name=f"{field.name.title()}Entry")
        entry.options.map_entry = True
        key_type = self.rng.choice([Field.TYPE_STRING, Field.TYPE_SINT64])
        entry.field.add(name="key", number=1, type=key_type, label=Field.LABEL_OPTIONAL)
        value_field = entry.field.add(name="value", number=2, label=Field.LABEL_OPTIONAL)
        value_type = self.set_type(value_field)

        field.type = Field.TYPE_MESSAGE
        field.type_name = f".{full_name}.{entry.name}"
        field.label = Field.LABEL_REPEATED
        self.text += f" map<{scalar_name(key_type)}, {value_type}> {field.name} = {field.number};"

    def add_single(self, field):
        """Make the field one that is not repeated, with a presence and a default where the syntax allows."""
        label = "optional" if self.syntax == "proto2" else ""
        type_name = self.set_type(field)
        options = []
        if self.syntax == "editions" and field.type != Field.TYPE_MESSAGE and self.rng.random() < 0.6:
            presence = self.rng.choice(["IMPLICIT", "EXPLICIT"])
            field.options.features.field_presence = FeatureSet.FieldPresence.Value(presence)
            options.append(f"features.field_presence = {presence}")

        may_have_default = self.syntax == "proto2" or options == ["features.field_presence = EXPLICIT"]
        if field.type in DEFAULTS and may_have_default:
            field.default_value = DEFAULTS[field.type]
            is_text = field.type in (Field.TYPE_STRING, Field.TYPE_BYTES)
            literal = json.dumps(field.default_value) if is_text else field.default_value
            options.append(f"default = {literal}")

        brackets = f"[{', '.join(options)}]" if options else ""
        self.text += f" {label} {type_name} {field.name} = {field.number} {brackets};"

    def add_oneof(self, message, numbers):
        message.oneof_decl.add(name="choice")
        self.text += " oneof choice {"
        for number in numbers:
            field = message.field.add(name=f"f{number}", number=number, label=Field.LABEL_OPTIONAL, oneof_index=0)
            type_name = self.set_type(field)
            self.text += f" {type_name} {field.name} = {number};"
        self.text += " }"

    def add_message(self, message, full_name):
        """Give the message random fields, and two nested types if it is at the top level."""
        self.text += f" message {message.name} {{"
        # The first six are for plain fields, and the last two for a oneof. Their tags take up to three bytes.
        numbers = self.rng.sample([*range(1, 20), 300, 70000], 8)
        for number in numbers[: self.rng.randint(1, 6)]:
            field = message.field.add(name=f"f{number}", number=number, label=Field.LABEL_OPTIONAL)
            choice = self.rng.random()
            if choice < 0.2:
                self.add_map(message, full_name, field)
            elif choice < 0.4:
                field.label = Field.LABEL_REPEATED
                type_name = self.set_type(field)
                self.text += f" repeated {type_name} {field.name} = {number};"
            else:
                self.add_single(field)
        if self.rng.random() < 0.3:
            self.add_oneof(message, numbers[6:])

        is_top_level = full_name.count(".") == 1
        if is_top_level:
            for name in ["First", "Second"]:
                self.add_message(message.nested_type.add(name=name), f"{full_name}.{name}")
        self.text += " }"
        self.message_names.append(full_name)


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def new_scalar(rng, field):
    if field.type in INTEGERS:
        low, high = INTEGERS[field.type]
        return rng.choice([0, low, high - 1, rng.randrange(100), rng.randrange(low, high)])
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    text = "é" * rng.randrange(12)
    return {
        Field.TYPE_BOOL: rng.random() < 0.5,
        Field.TYPE_FLOAT: rng.randint(-800, 800) / 8,
        Field.TYPE_DOUBLE: rng.uniform(-1e20, 1e20),
        Field.TYPE_STRING: text,
        Field.TYPE_BYTES: text.encode(),
    }[field.type]


def fill(rng, message, chance=0.7):
    """Set each of the message's fields with this chance, and return the message."""
    message.SetInParent()
    if message.DESCRIPTOR.full_name in WELL_KNOWN:
        fields, _ = WELL_KNOWN[message.DESCRIPTOR.full_name]
        message.MergeFrom(type(message)(**fields))
        return message

    for field in message.DESCRIPTOR.fields:
        content = getattr(message, field.name)
        if rng.random() >= chance:
            continue
        for _ in range(rng.randint(1, 2)):
            if is_map(field):
                key_field, value_field = field.message_type.fields
                key = new_scalar(rng, key_field)
                if value_field.message_type:
                    fill(rng, content[key], chance / 2)
                else:
                    content[key] = new_scalar(rng, value_field)
            elif field.message_type:
                inner = content.add() if field.is_repeated else content
                # The chance falls with each level, unless it is 1.
                fill(rng, inner, max(chance / 2, chance * 2 - 1))
            elif field.is_repeated:
                content.append(new_scalar(rng, field))
            else:
                setattr(message, field.name, new_scalar(rng, field))
    return message


def value_in_column(field, value):
    if field.message_type:
        return in_columns(value)
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    return value.decode() if isinstance(value, bytes) else value


def blank(field):
    """What a column holds for a field of a message that is not set."""
    if field.is_repeated:
        return {} if is_map(field) else []
    if field.message_type and field.message_type.full_name not in WELL_KNOWN:
        return {inner.name: blank(inner) for inner in field.message_type.fields}
    if field.has_presence and not field.has_default_value:
        return None
    if field.enum_type or field.type in (Field.TYPE_STRING, Field.TYPE_BYTES):
        return ""
    return False if field.type == Field.TYPE_BOOL else 0


def in_columns(message):
    """A message as the JSON of the columns that Weirhouse makes for its type."""
    if message.DESCRIPTOR.full_name in WELL_KNOWN:
        _, value = WELL_KNOWN[message.DESCRIPTOR.full_name]
        return value

    row = {}
    for field in message.DESCRIPTOR.fields:
        content = getattr(message, field.name)
        if is_map(field):
            value_field = field.message_type.fields[1]
            row[field.name] = {str(key): value_in_column(value_field, content[key]) for key in content}
        elif field.is_repeated:
            row[field.name] = [value_in_column(field, item) for item in content]
        elif field.has_presence and not field.has_default_value and not message.HasField(field.name):
            row[field.name] = blank(field)
        else:
            row[field.name] = value_in_column(field, content)
    return row


def bare_message(message):
    return {"value": message.SerializeToString().hex(), "rows": [in_columns(message)]}


def framed_case(seed, messages, case):
    """Complete the case with messages from Confluent's serializer. Odd seeds put the schema's id in a header."""
    client = SchemaRegistryClient.new_client({"url": "mock://"})
    config = {"schema.id.serializer": header_schema_id_serializer} if seed % 2 else {}
    serialize = ProtobufSerializer(type(messages[0]), client, config)
    for message in messages:
        context = SerializationContext("t", MessageField.VALUE, [])
        value = serialize(message, context)
        headers = {name: bytes(content).hex() for name, content in context.headers}
        case["messages"].append({"value": value.hex(), "headers": headers, "rows": [in_columns(message)]})
    return {**case, "registered": client.get_latest_version("t-value").schema.schema_str}


def generated_case(seed):
    """Eight messages of a random schema: bare, length-delimited in one Kafka message, or with a registry's id."""
    rng = random.Random(seed)
    schema = Schema(rng, rng.choice(["proto2", "proto3", "editions"]))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema.file)
    name = rng.choice(schema.message_names)
    message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    messages = [fill(rng, message_class()) for _ in range(8)]
    case = {"seed": seed, "schema": schema.text, "message": name, "messages": []}

    encoding = rng.choice(["bare", "delimited", "framed"])
    if encoding == "framed" and schema.syntax != "editions":
        return framed_case(seed, messages, case)
    if encoding == "delimited":
        joined = io.BytesIO()
        for message in messages:
            proto.serialize_length_prefixed(message, joined)
        rows = [in_columns(message) for message in messages]
        case["messages"].append({"value": joined.getvalue().hex(), "rows": rows})
        return {**case, "framing": "length-delimited"}
    return {**case, "messages": [bare_message(message) for message in messages]}


def google_types_case():
    """One message with a list of every type under google/type, whose files the host is not given."""
    file = FileDescriptorProto(name="all.proto", syntax="proto3")
    fields = file.message_type.add(name="All").field
    for module in pkgutil.iter_modules(google.type.__path__):
        imported = importlib.import_module(f"google.type.{module.name}").DESCRIPTOR
        file.dependency.append(imported.name)
        for declared in [*imported.message_types_by_name.values(), *imported.enum_types_by_name.values()]:
            number = len(fields) + 1
            fields.add(name=declared.name, number=number, type_name=f".{declared.full_name}", label="LABEL_REPEATED")
    pool = descriptor_pool.Default()
    pool.Add(file)
    message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("All"))

    imports = " ".join(f'import "{name}";' for name in file.dependency)
    body = " ".join(f"repeated {field.type_name} {field.name} = {field.number};" for field in fields)
    messages = [fill(random.Random(seed), message_class(), chance=1) for seed in range(40)]
    return {
        "seed": 0,
        "schema": f'syntax = "proto3"; {imports} message All {{ {body} }}',
        "messages": [bare_message(message) for message in messages],
    }


def main(count):
    print(json.dumps(google_types_case()))
    for seed in range(1, count):
        print(json.dumps(generated_case(seed)))


if __name__ == "__main__":
    main(int(sys.argv[1]))

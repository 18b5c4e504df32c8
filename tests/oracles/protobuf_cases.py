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


class Schema:
    """A file that is built as a descriptor, for Google's package, and as text, for the host."""

    def __init__(self, rng, syntax):
        self.rng = rng
        self.syntax = syntax
        self.file = FileDescriptorProto(name="own.proto", package="p", syntax=syntax)
        self.names = []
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
        """Return its name in the text."""
        choice = self.rng.random()
        if choice < 0.2 and self.names:
            field.type, field.type_name = Field.TYPE_MESSAGE, "." + self.rng.choice(self.names)
        elif choice < 0.3:
            field.type, field.type_name = Field.TYPE_ENUM, ".p.E"
        else:
            field.type = self.rng.choice(SCALARS)
        return field.type_name or Field.Type.Name(field.type)[5:].lower()

    def add_map(self, message, full_name, field):
        entry = message.nested_type.add(name=f"{field.name.title()}Entry")
        entry.options.map_entry = True
        key_type = self.rng.choice([Field.TYPE_STRING, Field.TYPE_SINT64])
        entry.field.add(name="key", number=1, type=key_type, label=Field.LABEL_OPTIONAL)
        value = self.set_type(entry.field.add(name="value", number=2, label=Field.LABEL_OPTIONAL))
        field.type, field.type_name = Field.TYPE_MESSAGE, f".{full_name}.{entry.name}"
        field.label = Field.LABEL_REPEATED
        self.text += f" map<{Field.Type.Name(key_type)[5:].lower()}, {value}> {field.name} = {field.number};"

    def add_single(self, field):
        label = "optional" if self.syntax == "proto2" else ""
        type_name = self.set_type(field)
        options = []
        if self.syntax == "editions" and field.type != Field.TYPE_MESSAGE and self.rng.random() < 0.6:
            presence = self.rng.choice(["IMPLICIT", "EXPLICIT"])
            field.options.features.field_presence = FeatureSet.FieldPresence.Value(presence)
            options.append(f"features.field_presence = {presence}")
        if field.type in DEFAULTS and (label or options == ["features.field_presence = EXPLICIT"]):
            field.default_value = DEFAULTS[field.type]
            is_text = field.type in (Field.TYPE_STRING, Field.TYPE_BYTES)
            options.append(f"default = {json.dumps(field.default_value) if is_text else field.default_value}")
        brackets = f"[{', '.join(options)}]" if options else ""
        self.text += f" {label} {type_name} {field.name} = {field.number} {brackets};"

    def add_message(self, message, full_name):
        self.text += f" message {message.name} {{"
        numbers = self.rng.sample([*range(1, 20), 300, 70000], 8)
        for number in numbers[: self.rng.randint(1, 6)]:
            field = message.field.add(name=f"f{number}", number=number, label=Field.LABEL_OPTIONAL)
            choice = self.rng.random()
            if choice < 0.2:
                self.add_map(message, full_name, field)
            elif choice < 0.4:
                field.label = Field.LABEL_REPEATED
                self.text += f" repeated {self.set_type(field)} {field.name} = {number};"
            else:
                self.add_single(field)
        if self.rng.random() < 0.3:
            message.oneof_decl.add(name="choice")
            self.text += " oneof choice {"
            for number in numbers[6:]:
                field = message.field.add(name=f"f{number}", number=number, label=Field.LABEL_OPTIONAL, oneof_index=0)
                self.text += f" {self.set_type(field)} {field.name} = {number};"
            self.text += " }"
        if full_name.count(".") == 1:
            for name in ["First", "Second"]:
                self.add_message(message.nested_type.add(name=name), f"{full_name}.{name}")
        self.text += " }"
        self.names.append(full_name)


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
    message.SetInParent()
    if message.DESCRIPTOR.full_name in WELL_KNOWN:
        message.MergeFrom(type(message)(**WELL_KNOWN[message.DESCRIPTOR.full_name][0]))
        return message
    for field in message.DESCRIPTOR.fields:
        content = getattr(message, field.name)
        for _ in range(rng.randint(1, 2) if rng.random() < chance else 0):
            if is_map(field):
                key_field, value_field = field.message_type.fields
                key = new_scalar(rng, key_field)
                if value_field.message_type:
                    fill(rng, content[key], chance / 2)
                else:
                    content[key] = new_scalar(rng, value_field)
            elif field.message_type:
                fill(rng, content.add() if field.is_repeated else content, max(chance / 2, chance * 2 - 1))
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
    if message.DESCRIPTOR.full_name in WELL_KNOWN:
        return WELL_KNOWN[message.DESCRIPTOR.full_name][1]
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


def framed_case(seed, messages, case):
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
    rng = random.Random(seed)
    schema = Schema(rng, rng.choice(["proto2", "proto3", "editions"]))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema.file)
    name = rng.choice(schema.names)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
    messages = [fill(rng, kind()) for _ in range(8)]
    case = {"seed": seed, "schema": schema.text, "message": name, "messages": []}
    way = rng.choice(["bare", "delimited", "framed"])
    if way == "framed" and schema.syntax != "editions":
        return framed_case(seed, messages, case)
    if way == "delimited":
        joined = io.BytesIO()
        for message in messages:
            proto.serialize_length_prefixed(message, joined)
        case["messages"].append({"value": joined.getvalue().hex(), "rows": [in_columns(each) for each in messages]})
        return {**case, "framing": "length-delimited"}
    for message in messages:
        case["messages"].append({"value": message.SerializeToString().hex(), "rows": [in_columns(message)]})
    return case


def google_types_case():
    """One message with a list of every type under google/type, whose files the host is not given."""
    file = FileDescriptorProto(name="all.proto", syntax="proto3")
    fields = file.message_type.add(name="All").field
    for module in pkgutil.iter_modules(google.type.__path__):
        imported = importlib.import_module(f"google.type.{module.name}").DESCRIPTOR
        file.dependency.append(imported.name)
        for each in [*imported.message_types_by_name.values(), *imported.enum_types_by_name.values()]:
            fields.add(name=each.name, number=len(fields) + 1, type_name=f".{each.full_name}", label="LABEL_REPEATED")
    descriptor_pool.Default().Add(file)
    kind = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("All"))
    imports = " ".join(f'import "{name}";' for name in file.dependency)
    body = " ".join(f"repeated {field.type_name} {field.name} = {field.number};" for field in fields)
    messages = [fill(random.Random(seed), kind(), chance=1) for seed in range(40)]
    return {
        "seed": 0,
        "schema": f'syntax = "proto3"; {imports} message All {{ {body} }}',
        "messages": [{"value": each.SerializeToString().hex(), "rows": [in_columns(each)]} for each in messages],
    }


print(json.dumps(google_types_case()))
for number in range(1, int(sys.argv[1])):
    print(json.dumps(generated_case(number)))

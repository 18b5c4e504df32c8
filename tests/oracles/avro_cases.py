"""Print seeded pairs of Avro schemas as JSON lines, with messages from Confluent's serializer and fastavro's rows.

Usage: avro_cases.py COUNT. A row is given as the reader's columns hold it, or is null where fastavro fails.
"""

import copy
import datetime
import decimal
import io
import json
import random
import sys
import uuid

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
PLAIN = ["boolean", "int", "long", "float", "double", "string", "bytes"]
LOGICAL = [
    {"type": "int", "logicalType": "date"},
    {"type": "long", "logicalType": "timestamp-millis"},
    {"type": "string", "logicalType": "uuid"},
    {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
]
# The types that a reader may have in place of a writer's.
PROMOTIONS = {"int": ["long", "double"], "float": ["double"], "string": ["bytes"], "bytes": ["string"]}
# The types and defaults of the fields that only a reader has.
DEFAULTS = [
    ("int", 5),
    ("string", "EUR"),
    (["null", "long"], None),
    ({"type": "array", "items": "int"}, [1, 2]),
    ({"type": "map", "values": "string"}, {"k": "v"}),
]
# What a column holds where it has no value and cannot be NULL. Numbers hold 0.
BLANKS = {
    "boolean": False,
    "string": "",
    "bytes": "",
    "enum": "",
    "array": [],
    "map": {},
    "date": "1970-01-01",
    "timestamp-millis": "1970-01-01T00:00:00.000Z",
    "uuid": str(uuid.UUID(int=0)),
}
# What new_type draws from, with equal odds. From MAX_DEPTH on, it draws only leaves.
LEAF_SHAPES = ["plain", "plain", "logical", "enum"]
SHAPES = [*LEAF_SHAPES, "array", "map", "record", "nullable", "union of records"]
MAX_DEPTH = 3
# A zero byte and a schema id, which Confluent's serializer puts before a message unless the id is in a header.
PREFIX_BYTES = 5
SINGLE_OBJECT_MARKER = "c301"


def kind_of(schema):
    """A schema's logical type if it has one, and otherwise its type."""
    if isinstance(schema, list):
        return "union"
    if isinstance(schema, str):
        return schema
    return schema.get("logicalType", schema["type"])


def new_name(rng, prefix):
    return f"{prefix}{rng.randrange(10**9)}"


def new_record(rng, depth):
    fields = [{"name": new_name(rng, "f"), "type": new_type(rng, depth + 1)} for _ in range(rng.randint(1, 4))]
    return {"type": "record", "name": new_name(rng, "R"), "namespace": "old", "fields": fields}


def new_type(rng, depth, may_be_union=True):
    """A random type. Avro allows no union directly inside another."""
    shape = rng.choice(SHAPES if depth < MAX_DEPTH else LEAF_SHAPES)
    if shape == "logical":
        return rng.choice(LOGICAL)
    if shape == "enum":
        return {"type": "enum", "name": new_name(rng, "E"), "symbols": ["A", "B", "C"]}
    if shape == "array":
        return {"type": "array", "items": new_type(rng, depth + 1)}
    if shape == "map":
        return {"type": "map", "values": new_type(rng, depth + 1)}
    if shape == "record":
        return new_record(rng, depth)
    if shape == "nullable" and may_be_union:
        branches = ["null", new_type(rng, depth + 1, may_be_union=False)]
        return rng.sample(branches, 2)
    if shape == "union of records" and may_be_union:
        return [new_record(rng, MAX_DEPTH), new_record(rng, MAX_DEPTH)]
    return rng.choice(PLAIN)


def new_value(rng, schema):
    """A random value of a writer's schema, as fastavro takes it."""
    kind = kind_of(schema)
    if kind == "union":
        branch = rng.choice(schema)
        value = new_value(rng, branch)
        if kind_of(branch) == "record":
            # This is how fastavro is told which branch to write.
            return (f"old.{branch['name']}", value)
        return value
    if kind == "record":
        return {field["name"]: new_value(rng, field["type"]) for field in schema["fields"]}
    if kind == "array":
        return [new_value(rng, schema["items"]) for _ in range(rng.randrange(3))]
    if kind == "map":
        return {new_name(rng, "k"): new_value(rng, schema["values"]) for _ in range(rng.randrange(3))}
    return {
        "null": None,
        "boolean": rng.random() < 0.5,
        "int": rng.randint(-(2**31), 2**31 - 1),
        "long": rng.randint(-(2**63), 2**63 - 1),
        "float": rng.randint(-800, 800) / 8,
        "double": rng.uniform(-1e20, 1e20),
        "string": new_name(rng, 'é"'),
        "bytes": new_name(rng, "b").encode(),
        "enum": rng.choice("ABC"),
        "date": datetime.date(1900, 1, 1) + datetime.timedelta(rng.randrange(100_000)),
        "timestamp-millis": EPOCH + datetime.timedelta(milliseconds=rng.randint(-(10**12), 10**13)),
        "uuid": uuid.UUID(int=rng.getrandbits(128)),
        "decimal": decimal.Decimal(rng.randint(-(10**8), 10**8)) / 100,
    }[kind]


def evolved_record(rng, record):
    """A reader's version of a writer's record."""
    record = {**record, "namespace": rng.choice(["old", "new"])}
    if rng.random() < 0.3:
        record["aliases"] = [f"old.{record['name']}"]
        record["name"] = new_name(rng, "R")

    # Some of the writer's fields, in another order, and some of them renamed.
    fields = []
    for field in rng.sample(record["fields"], rng.randint(1, len(record["fields"]))):
        field = {**field, "type": evolved(rng, field["type"])}
        if rng.random() < 0.3:
            field["aliases"] = [field["name"]]
            field["name"] = new_name(rng, "f")
        fields.append(field)

    # New fields. One that has no default makes every message a reject.
    for schema, default in rng.sample(DEFAULTS, rng.randrange(3)):
        fields.insert(0, {"name": new_name(rng, "f"), "type": schema, "default": default})
    if rng.random() < 0.05:
        fields.append({"name": new_name(rng, "f"), "type": "int"})
    return {**record, "fields": fields}


def evolved(rng, schema, may_be_union=True):
    """A reader's version of a writer's type, which resolves for most values but not for all."""
    kind = kind_of(schema)
    if kind == "union":
        branches = [evolved(rng, branch, may_be_union=False) for branch in rng.sample(schema, 2)]
        if "null" in branches and rng.random() < 0.1:
            branches.remove("null")
            return branches[0]
        return branches
    if kind == "record":
        schema = evolved_record(rng, schema)
    elif kind == "array":
        schema = {**schema, "items": evolved(rng, schema["items"])}
    elif kind == "map":
        schema = {**schema, "values": evolved(rng, schema["values"])}
    elif kind == "enum":
        schema = {**schema, "symbols": ["OTHER", *rng.sample("ABC", 2)], "default": "OTHER"}
    elif kind in PROMOTIONS and rng.random() < 0.3:
        schema = rng.choice(PROMOTIONS[kind])
    if may_be_union and rng.random() < 0.1:
        return ["null", schema]
    return schema


def blank(schema):
    """What a column holds for a null array, map or record, which ClickHouse cannot make NULL."""
    kind = kind_of(schema)
    if kind == "union":
        return in_column(schema, None) if "null" in schema else ""
    if kind == "record":
        return {field["name"]: blank(field["type"]) for field in schema["fields"]}
    return BLANKS.get(kind, 0)


def in_column(schema, value):
    """A value that fastavro has read, as the JSON of the column that Weirhouse makes for its schema."""
    kind = kind_of(schema)
    if kind == "union" and "null" in schema:
        [branch] = [branch for branch in schema if branch != "null"]
        if value is None:
            return blank(branch) if kind_of(branch) in ("array", "map", "record") else None
        return in_column(branch, value)
    if kind == "union":
        [branch] = [branch for branch in schema if {field["name"] for field in branch["fields"]} == set(value)]
        return {"$json": {f"{branch['namespace']}.{branch['name']}": in_column(branch, value)}}
    if kind == "record":
        return {field["name"]: in_column(field["type"], value[field["name"]]) for field in schema["fields"]}
    if kind == "array":
        return [in_column(schema["items"], item) for item in value]
    if kind == "map":
        return {key: in_column(schema["values"], item) for key, item in value.items()}
    if kind == "timestamp-millis":
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if kind in ("date", "uuid"):
        return str(value)
    if kind == "decimal":
        return float(value)
    return value.decode() if isinstance(value, bytes) else value


def fastavros_row(writer, reader, body):
    """What fastavro reads from a message's body, or None if the schemas do not resolve for it."""
    try:
        row = fastavro.schemaless_reader(io.BytesIO(body), copy.deepcopy(writer), copy.deepcopy(reader))
    except fastavro.read.SchemaResolutionError:
        return None
    return in_column(reader, row)


def registry_case(seed):
    """Five messages as Confluent's serializer writes them, for a stream whose schema has evolved."""
    rng = random.Random(seed)
    writer = new_record(rng, 0)
    reader = evolved_record(rng, writer)
    is_id_in_header = seed % 2 == 1
    config = {"schema.id.serializer": header_schema_id_serializer} if is_id_in_header else {}
    client = SchemaRegistryClient.new_client({"url": "mock://"})
    serialize = AvroSerializer(client, json.dumps(writer), conf=config)

    messages = []
    for _ in range(5):
        context = SerializationContext("t", MessageField.VALUE, [])
        value = serialize(new_value(rng, writer), context)
        body = value if is_id_in_header else value[PREFIX_BYTES:]
        row = fastavros_row(writer, reader, body)
        messages.append({
            "value": value.hex(),
            "headers": {name: bytes(content).hex() for name, content in context.headers},
            "rows": None if row is None else [row],
        })
    return {"seed": seed, "schema": json.dumps(reader), "registered": json.dumps(writer), "messages": messages}


def single_object_case(seed):
    """One value in the single-object encoding, and twice in a container file."""
    rng = random.Random(seed)
    schema = new_record(rng, 0)
    canonical_form = fastavro.schema.to_parsing_canonical_form(schema)
    fingerprint = fastavro.schema.fingerprint(canonical_form, "CRC-64-AVRO")
    value = new_value(rng, schema)

    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, schema, value)
    container = io.BytesIO()
    fastavro.writer(container, schema, [value, value], codec="deflate")

    row = fastavros_row(schema, schema, datum.getvalue())
    messages = [
        {"value": f"{SINGLE_OBJECT_MARKER}{fingerprint}{datum.getvalue().hex()}", "rows": [row]},
        {"value": container.getvalue().hex(), "rows": [row, row]},
    ]
    return {"seed": seed, "schema": json.dumps(schema), "messages": messages}


def main(count):
    for seed in range(count):
        case = single_object_case(seed) if seed % 5 == 4 else registry_case(seed)
        print(json.dumps(case))


if __name__ == "__main__":
    main(int(sys.argv[1]))

"""Register schemas with Confluent's own serializers, and print their messages as hex, a line each.

Usage: serializers.py REGISTRY_URL avro|protobuf TOPIC
"""

import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

# Two .proto files, as the text of their descriptors, so that no protoc is needed.
MONEY_FILE = """
    syntax: "proto3"
    name: "money.proto"
    message_type {
        name: "Money"
        field { name: "cents" number: 1 type: TYPE_SINT64 label: LABEL_OPTIONAL }
    }
"""
ORDER_FILE = """
    syntax: "proto3"
    name: "order.proto"
    dependency: ["money.proto", "google/protobuf/timestamp.proto"]
    message_type {
        name: "First"
        field { name: "n" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
    }
    message_type {
        name: "Second"
        field { name: "n" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
        field { name: "price" number: 2 type: TYPE_MESSAGE label: LABEL_OPTIONAL type_name: ".Money" }
        nested_type {
            name: "Inner"
            field { name: "n" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
            field {
                name: "at" number: 3 type: TYPE_MESSAGE label: LABEL_OPTIONAL type_name: ".google.protobuf.Timestamp"
            }
        }
    }
"""


def avro_messages(client, context):
    """Yield a message for each of two versions of a schema. The second adds a field with a default."""
    version_1 = [
        {"name": "n", "type": "int"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    ]
    version_2 = [*version_1, {"name": "note", "type": "string", "default": "-"}]
    row = {
        "at": datetime.datetime(2024, 3, 10, 12, 0, 0, 123000, datetime.UTC),
        "price": decimal.Decimal("-1.50"),
        "id": uuid.UUID(int=7),
        "note": "y",
    }

    for n, fields in enumerate([version_1, version_2], start=1):
        schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
        serialize = AvroSerializer(client, schema)
        yield serialize({**row, "n": n}, context)


def protobuf_messages(client, context):
    """Yield a message of the file's first type, one of its second, and one of a nested type."""
    pool = descriptor_pool.Default()
    for text in [MONEY_FILE, ORDER_FILE]:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    values_by_type = {
        "First": {"n": 1},
        "Second": {"n": 2, "price": {"cents": -150}},
        "Second.Inner": {"n": 3, "at": timestamp_pb2.Timestamp(seconds=1710072000, nanos=5)},
    }

    for type_name, values in values_by_type.items():
        message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(type_name))
        serialize = ProtobufSerializer(message_class, client, {"use.deprecated.format": False})
        yield serialize(message_class(**values), context)


def main(registry_url, format_name, topic):
    client = SchemaRegistryClient({"url": registry_url, "basic.auth.user.info": "ann:hunter2"})
    context = SerializationContext(topic, MessageField.VALUE)
    generate = {"avro": avro_messages, "protobuf": protobuf_messages}[format_name]
    for message in generate(client, context):
        print(message.hex())


if __name__ == "__main__":
    main(*sys.argv[1:])

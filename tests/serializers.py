"""Print messages from Confluent's own serializers as hex, a line each: serializers.py REGISTRY_URL avro|protobuf"""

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

client = SchemaRegistryClient({"url": sys.argv[1], "basic.auth.user.info": "ann:hunter2"})
context = SerializationContext(sys.argv[3], MessageField.VALUE)
WHEN = datetime.datetime(2024, 3, 10, 12, 0, 0, 123000, datetime.UTC)


def avro():
    first = [
        {"name": "n", "type": "int"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    ]
    second = [*first, {"name": "note", "type": "string", "default": "-"}]
    row = {"at": WHEN, "price": decimal.Decimal("-1.50"), "id": uuid.UUID(int=7), "note": "y"}
    for n, fields in enumerate([first, second], 1):
        schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
        yield AvroSerializer(client, schema)({**row, "n": n}, context)


def protobuf():
    pool = descriptor_pool.Default()
    field = 'field {{ name: "{}" number: {} type: {} label: LABEL_OPTIONAL {} }}'.format
    n = field("n", 1, "TYPE_INT32", "")
    price = field("price", 2, "TYPE_MESSAGE", 'type_name: ".Money"')
    at = field("at", 3, "TYPE_MESSAGE", 'type_name: ".google.protobuf.Timestamp"')
    for text in [
        f'name: "money.proto" message_type {{ name: "Money" {field("cents", 1, "TYPE_SINT64", "")} }}',
        (f'name: "order.proto" dependency: ["money.proto", "google/protobuf/timestamp.proto"] '
        f'message_type {{ name: "First" {n} }} '
        f'message_type {{ name: "Second" {n} {price} nested_type {{ name: "Inner" {n} {at} }} }}'),
    ]:
        pool.Add(text_format.Parse(f'syntax: "proto3" {text}', descriptor_pb2.FileDescriptorProto()))
    for name, values in [
        ("First", {"n": 1}),
        ("Second", {"n": 2, "price": {"cents": -150}}),
        ("Second.Inner", {"n": 3, "at": timestamp_pb2.Timestamp(seconds=1710072000, nanos=5)}),
    ]:
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        yield ProtobufSerializer(kind, client, {"use.deprecated.format": False})(kind(**values), context)


for message in {"avro": avro, "protobuf": protobuf}[sys.argv[2]]():
    print(message.hex())

"""Give the user ann only the ACLs that docs/security.md lists.

Usage: acls.py BROKERS NAME, where NAME is that of both the topic and the consumer group.
"""

import sys

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)


def allow_reading(resource_type, name, pattern_type):
    return AclBinding(resource_type, name, pattern_type, "User:ann", "*", AclOperation.READ, AclPermissionType.ALLOW)


def main(brokers, name):
    client = AdminClient({"bootstrap.servers": brokers})
    bindings = [
        allow_reading(ResourceType.TOPIC, name, ResourcePatternType.LITERAL),
        # Commands such as a backfill have groups whose names begin with the stream's.
        allow_reading(ResourceType.GROUP, name, ResourcePatternType.PREFIXED),
    ]
    for future in client.create_acls(bindings).values():
        future.result()


if __name__ == "__main__":
    main(*sys.argv[1:])

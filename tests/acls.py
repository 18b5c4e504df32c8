"""Give the user ann only the ACLs that docs/security.md lists.

Usage: acls.py BROKERS NAME [LITERAL], where NAME is that of both the topic and the consumer group.
With LITERAL she may read that group alone, and none whose name begins with it.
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


def main(brokers, name, group_pattern="PREFIXED"):
    client = AdminClient({"bootstrap.servers": brokers})
    bindings = [
        allow_reading(ResourceType.TOPIC, name, ResourcePatternType.LITERAL),
        # Commands such as a backfill have groups whose names begin with the stream's.
        allow_reading(ResourceType.GROUP, name, ResourcePatternType[group_pattern]),
    ]
    for future in client.create_acls(bindings).values():
        future.result()


if __name__ == "__main__":
    main(*sys.argv[1:])

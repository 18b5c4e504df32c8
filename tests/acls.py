"""Give the user ann only the ACLs that docs/operations.md lists: acls.py BROKERS TOPIC_AND_GROUP"""

import sys

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

client = AdminClient({"bootstrap.servers": sys.argv[1]})
rules = [(ResourceType.TOPIC, ResourcePatternType.LITERAL), (ResourceType.GROUP, ResourcePatternType.PREFIXED)]
bindings = [
    AclBinding(kind, sys.argv[2], pattern, "User:ann", "*", AclOperation.READ, AclPermissionType.ALLOW)
    for kind, pattern in rules
]
for future in client.create_acls(bindings).values():
    future.result()

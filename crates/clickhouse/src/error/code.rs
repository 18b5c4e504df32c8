//! The numbers of ClickHouse's exceptions, under the names that system.errors gives them.

const ATTEMPT_TO_READ_AFTER_EOF: u32 = 32;
const CANNOT_READ_ALL_DATA: u32 = 33;
pub(super) const UNKNOWN_TABLE: u32 = 60;
pub(super) const UNKNOWN_DATABASE: u32 = 81;
const READONLY: u32 = 164;
const NO_ZOOKEEPER: u32 = 225;
pub(super) const MEMORY_LIMIT_EXCEEDED: u32 = 241;
pub(super) const TABLE_IS_READ_ONLY: u32 = 242;
pub(super) const NOT_ENOUGH_SPACE: u32 = 243;
pub(super) const TOO_MANY_PARTS: u32 = 252;
const SETTING_CONSTRAINT_VIOLATION: u32 = 452;
pub(super) const INVALID_USAGE_OF_INPUT: u32 = 477;
const ACCESS_DENIED: u32 = 497;
const KEEPER_EXCEPTION: u32 = 999;
pub(super) const STD_EXCEPTION: u32 = 1001;

/// The exceptions that go away by themselves: a body that was cut short, a timeout, an overloaded
/// or restarting server, or a replica, shard or quorum that is down.
pub(super) const TRANSIENT: [u32; 29] = [
    3, // UNEXPECTED_END_OF_FILE
    ATTEMPT_TO_READ_AFTER_EOF,
    CANNOT_READ_ALL_DATA,
    159, // TIMEOUT_EXCEEDED
    202, // TOO_MANY_SIMULTANEOUS_QUERIES
    203, // NO_FREE_CONNECTION
    209, // SOCKET_TIMEOUT
    210, // NETWORK_ERROR
    216, // QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING
    NO_ZOOKEEPER,
    236, // ABORTED
    TABLE_IS_READ_ONLY,
    244, // UNEXPECTED_ZOOKEEPER_ERROR
    TOO_MANY_PARTS,
    279, // ALL_CONNECTION_TRIES_FAILED
    285, // TOO_FEW_LIVE_REPLICAS
    286, // UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE
    289, // REPLICA_IS_NOT_IN_QUORUM
    319, // UNKNOWN_STATUS_OF_INSERT
    341, // UNFINISHED
    394, // QUERY_WAS_CANCELLED
    439, // CANNOT_SCHEDULE_TASK
    473, // DEADLOCK_AVOIDED
    499, // S3_ERROR
    517, // CANNOT_ASSIGN_ALTER
    667, // NOT_INITIALIZED
    745, // SERVER_OVERLOADED
    KEEPER_EXCEPTION,
    1000, // POCO_EXCEPTION
];

/// The exceptions that a CONSTRAINT or a function gives for a value. Any other is taken to be no row's fault.
pub(super) const CAUSED_BY_VALUE: [u32; 29] = [
    6,   // CANNOT_PARSE_TEXT
    25,  // CANNOT_PARSE_ESCAPE_SEQUENCE
    26,  // CANNOT_PARSE_QUOTED_STRING
    27,  // CANNOT_PARSE_INPUT_ASSERTION_FAILED
    38,  // CANNOT_PARSE_DATE
    41,  // CANNOT_PARSE_DATETIME
    69,  // ARGUMENT_OUT_OF_BOUND
    70,  // CANNOT_CONVERT_TYPE
    72,  // CANNOT_PARSE_NUMBER
    117, // INCORRECT_DATA
    128, // TOO_LARGE_ARRAY_SIZE
    130, // CANNOT_READ_ARRAY_FROM_TEXT
    131, // TOO_LARGE_STRING_SIZE
    135, // ZERO_ARRAY_OR_TUPLE_INDEX
    153, // ILLEGAL_DIVISION
    190, // SIZES_OF_ARRAYS_DONT_MATCH
    321, // VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE
    349, // CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN
    376, // CANNOT_PARSE_UUID
    395, // FUNCTION_THROW_IF_VALUE_IS_NON_ZERO
    407, // DECIMAL_OVERFLOW
    427, // CANNOT_COMPILE_REGEXP
    441, // CANNOT_PARSE_DOMAIN_VALUE_FROM_STRING
    454, // OPENSSL_ERROR
    467, // CANNOT_PARSE_BOOL
    469, // VIOLATED_CONSTRAINT
    675, // CANNOT_PARSE_IPV4
    676, // CANNOT_PARSE_IPV6
    691, // UNKNOWN_ELEMENT_OF_ENUM
];

/// The exceptions that are caused by a value only where they come out of a function that was at work on rows.
pub(super) const OF_FUNCTION_ON_VALUE: [u32; 8] = [
    ATTEMPT_TO_READ_AFTER_EOF,
    CANNOT_READ_ALL_DATA,
    36, // BAD_ARGUMENTS
    43, // ILLEGAL_TYPE_OF_ARGUMENT
    44, // ILLEGAL_COLUMN
    48, // NOT_IMPLEMENTED
    53, // TYPE_MISMATCH
    NOT_ENOUGH_SPACE,
];

pub(super) const WRONG_CREDENTIALS: [u32; 4] = [
    192, // UNKNOWN_USER
    193, // WRONG_PASSWORD
    194, // REQUIRED_PASSWORD
    516, // AUTHENTICATION_FAILED
];

/// The user lacks a grant, or may not change a setting.
pub(super) const FORBIDDEN: [u32; 3] = [ACCESS_DENIED, READONLY, SETTING_CONSTRAINT_VIOLATION];

/// The exceptions that one replica can give while the others are well.
pub(super) const REPLICA_SPECIFIC: [u32; 5] = [
    UNKNOWN_TABLE,
    UNKNOWN_DATABASE,
    NO_ZOOKEEPER,
    TABLE_IS_READ_ONLY,
    KEEPER_EXCEPTION,
];

/// The number of an exception, if the text begins as ClickHouse's exceptions do.
///
/// A reply's body has the number only as text, and the official client passes on nothing else.
pub(crate) fn exception_code(text: &str) -> Option<u32> {
    let prefixes = [
        "Code: ",
        "std::exception. Code: ",
        "Poco::Exception. Code: ",
    ];
    let rest = prefixes
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))?;
    let digits = rest.split(|next: char| !next.is_ascii_digit()).next()?;
    digits.parse().ok()
}

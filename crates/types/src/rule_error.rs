//! Each reason for which a type refuses a value.

/// The value rule that a value breaks.
///
/// Its text gives the cause and then the cure, and follows `UInt8 cannot take 300: ` in a
/// [`ValueError`](crate::ValueError). Users search their dead letters for these words, so change
/// them with care.
///
/// It is one byte, because the rules return it for every value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    // Any type
    /// No value of this kind fits the type, as with a Bool for a date.
    #[error("it is another kind of value; change the column's type, or read it as a String")]
    WrongKind,
    /// The column's encoding is base64, and the text does not decode.
    #[error("it is not base64; remove the column's `encoding`")]
    NotBase64,
    /// Arrow's 32-bit offsets cannot reach the end of the value.
    #[error("the column would pass 2 GiB in one batch; send smaller messages")]
    ColumnFull,

    // NULL
    /// A message has a null for a required column that is not Nullable.
    #[error("it is `required`; send a value, or make the column Nullable")]
    NullForRequired,
    /// A message has a null for an Enum that has no NULL, no default and no member 0.
    #[error("it has no member 0 to stand for it; make the column Nullable")]
    NullForEnum,
    /// A column with a NULL is converted to a type that has none.
    #[error("make it Nullable (in a plugin, optional), or give the column a DEFAULT")]
    NullInConversion,

    // Numbers
    /// The value does not spell a number.
    #[error("it is not a number; fix it where it is made, or make the column a String")]
    NotANumber,
    /// Text for a Decimal is no number, but is valid base64.
    #[error(
        "it is not a number; if it is Debezium's decimal, set encoding = \"base64\" for the column"
    )]
    LikeBase64Decimal,
    /// The type has too few bits or digits for the number.
    #[error("it is out of range; use a wider type")]
    NumberOutOfRange,
    /// The number is below zero, and the type is unsigned.
    #[error("it is out of range; use a signed type")]
    NegativeForUnsigned,
    /// An integer type would lose the number's fraction.
    #[error(
        "it is not a whole number; use a Decimal or a Float, or set round = true for the column"
    )]
    NotWhole,
    /// A Decimal would lose the digits beyond its scale.
    #[error("it has more decimal places; raise the scale, or set round = true for the column")]
    TooManyDecimalPlaces,
    /// The text has a point, although the decimal mark is a comma.
    #[error("with decimal_comma a point is ambiguous; send numbers without thousands separators")]
    UnexpectedPoint,
    /// The text has a comma, although the decimal mark is a point.
    #[error(
        "it has a comma; set decimal_comma = true if that is its point, and send no thousands separators"
    )]
    UnexpectedComma,
    /// None of a Dynamic's types holds the number.
    #[error("it is a number beyond 64 bits; send it as a string, or use a Variant")]
    TooLargeForDynamic,

    // Other scalars
    /// The value is no spelling of true or false.
    #[error("a Bool is true, false, 1 or 0; read other spellings as a String or an Enum")]
    NotABool,
    /// The text has more bytes than the FixedString.
    #[error("it is too long; use a String")]
    TextTooLong,
    /// The value is neither a UUID's text nor its sixteen bytes.
    #[error("it is not a UUID; send 32 hex digits, or read it as a String")]
    NotAUuid,
    /// The value is no address, or one that only IPv6 has.
    #[error("it is not an IPv4 address; use IPv6 or a String")]
    NotAnIpv4Address,
    /// The value is no address of either family.
    #[error("it is not an IP address; read it as a String")]
    NotAnIpAddress,
    /// The Enum has no member of that name or number.
    #[error("it is not a member; add it to the Enum, or use LowCardinality(String)")]
    NotAnEnumMember,

    // Dates, with or without a time
    /// The text is in none of the spellings that are read.
    #[error("it is not a date; send ISO 8601, such as 2024-03-10T12:00:00Z, or an epoch number")]
    NotADate,
    /// The spelling is known, but names something like 30 February or 25:00.
    #[error("there is no such date or time; fix it at the producer, or read it as a String")]
    ImpossibleDate,
    /// The date exists, but is too early or too late for the type.
    #[error("it is outside the type's range; use Date32 or DateTime64, or check the unit")]
    DateOutOfRange,
    /// The type holds the date, but this server would show it as another.
    #[error(
        "this version of ClickHouse has only the years 1900 to 2299; upgrade it, or make the column a String"
    )]
    OutsideShortCalendar,
    /// The text is like `02/03/2024`.
    #[error(
        "day and month could be either way round; set date_order = \"dmy\" or \"mdy\" for the column"
    )]
    AmbiguousDayAndMonth,
    /// The local time falls in a gap, such as the hour lost to daylight saving time.
    #[error("the clocks skipped that time in the column's zone; send it with its offset")]
    SkippedLocalTime,
    /// A date type would lose the time after midnight.
    #[error("it has a time of day; use a DateTime, or set round = true for the column to drop it")]
    DateHasTime,
    /// A date type was given a time with no date.
    #[error("it is a time of day; use Time64, or a String")]
    TimeWithoutDate,

    // Numbers that stand for a date
    /// The unit that the number's size suggests gives an unlikely year.
    #[error(
        "its unit is in doubt, since the likeliest gives a year before 1800 or after 2199; \
         set the column's `epoch` to \"s\", \"ms\", \"us\" or \"ns\""
    )]
    ImplausibleEpoch,
    /// The number is like `20240310`.
    #[error(
        "it could be a date or an epoch number; send it with separators, \
         or set the column's `epoch`, or its date_order = \"ymd\""
    )]
    AmbiguousDateOrEpoch,
    /// The number is as large as a count of days to a recent date.
    #[error(
        "it could count seconds, days or a spreadsheet's days; \
         set the column's `epoch` to \"s\", \"days\" or \"spreadsheet\""
    )]
    AmbiguousDayCount,
    /// The number is a recent time in .NET's ticks, and a time of 1990 in nanoseconds.
    #[error(
        "it could be nanoseconds or .NET's ticks; set the column's `epoch` to \"ns\" or \"ticks\""
    )]
    AmbiguousNanosOrTicks,
    /// In some unit, the number is in the year 1 or 9999.
    #[error(
        "it could be at an end of the calendar, or a usual time in a finer unit; \
         set the column's `epoch`"
    )]
    AmbiguousCalendarEnd,
    /// The column reads digits as a date, and there are six of them.
    #[error("it could be YYYYMM or YYMMDD; send a whole date")]
    AmbiguousSixDigits,

    // Times of day
    /// The value is in none of the spellings that Time and Time64 read.
    #[error("it is not a time of day; send one such as 09:30:15.250, with no zone")]
    NotATimeOfDay,
    /// Time and Time64 end before 1,000 hours, either side of zero.
    #[error("it is beyond 999 hours; check the unit, or use an Int64")]
    TimeOutOfRange,
    /// The number is not plainly a count of seconds.
    #[error("a number could count seconds or a part of one; set the column's `epoch`")]
    AmbiguousTimeUnit,

    // Types with children
    /// An Array was given a scalar.
    #[error("it is not an array; change the column's type, or read it as a String")]
    NotAnArray,
    /// A Map or a Tuple was given a scalar.
    #[error("it is not an object; change the column's type, or read it as a String")]
    NotAnObject,
    /// A Tuple's row was ended with a member missing or repeated.
    #[error("its members were not given one value each")]
    IncompleteRow,
    /// The members of a Nested came as arrays of different lengths.
    #[error("give each member of a Nested the same length")]
    UnequalNestedLengths,
    /// Each member of the Variant refused the value.
    #[error("none of its members holds it; add one that does")]
    NoVariantMember,

    // JSON columns
    /// The server could not parse the text.
    #[error("it is not strict JSON in UTF-8; keep it in a String column")]
    InvalidJson,
    /// The text is not that of an object.
    #[error("a JSON column takes only objects; use a String column for other values")]
    JsonNotAnObject,
    /// The value is over the limit on depth, or on the length of a dotted path.
    #[error(
        "it is nested more than 64 deep, or a path in it is over 4,096 bytes; keep it in a String column"
    )]
    JsonTooDeep,
    /// Neither Int64 nor UInt64 holds an integer in the text.
    #[error("it holds an integer beyond 64 bits; send that as a string")]
    JsonIntegerTooLarge,
    /// Two values have the same dotted path.
    #[error("it has the same path twice; send each key once")]
    JsonPathRepeated,
    /// An object at a typed path has a key that its Tuple lacks.
    #[error("add a member of that name")]
    TypedPathUnknownKey,
    /// An array at a typed path has more or fewer items than its Tuple has members.
    #[error("send one item for each member")]
    TypedPathWrongLength,
    /// A date at a typed path is one that not every server can parse.
    #[error("a typed path takes the years 1900 to 2299; give the value a column of its own")]
    TypedPathYearOutOfRange,
    /// A time at a typed path is before 1970, and has a fraction that a server would misread.
    #[error(
        "a typed path takes no fraction of a second before 1970; give the value a column of its own"
    )]
    TypedPathFractionBefore1970,
}

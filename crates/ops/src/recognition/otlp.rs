//! Recognises OpenTelemetry's export requests.
//!
//! In Protobuf all three signals nest alike: resources in field 1, their scopes in field 2, and the scopes' records in
//! field 2. Only a record's own fields tell them apart.

use super::node::Node;

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;

// Protobuf's wire types.
const VARINT: usize = 0;
const FIXED_64: usize = 1;
const LENGTH_DELIMITED: usize = 2;
const FIXED_32: usize = 5;

// The numbers of the fields that lead to a record. A resource and a scope each end with a schema's URL.
const REQUEST_RESOURCES: usize = 1;
const RESOURCE_SCOPES: usize = 2;
const SCOPE_RECORDS: usize = 2;
const SCHEMA_URL: usize = 3;

// The numbers of the fields that tell the records apart.
const SPAN_TRACE_ID: usize = 1;
const SPAN_ID: usize = 2;
const LOG_TIME: usize = 1;
const LOG_BODY: usize = 5;
const LOG_OBSERVED_TIME: usize = 11;
const METRIC_NAME: usize = 1;
/// A gauge, a sum, a histogram, an exponential histogram and a summary.
const METRIC_DATA: [usize; 5] = [5, 7, 9, 10, 11];

/// What an export request holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Signal {
    Logs,
    Traces,
    Metrics,
}

impl Signal {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Traces => "traces",
            Self::Metrics => "metrics",
        }
    }

    pub(super) fn of_json(request: &Node) -> Option<Self> {
        let [(key, Node::Array(_))] = request.members() else {
            return None;
        };
        match key.as_str() {
            "resourceLogs" | "resource_logs" => Some(Self::Logs),
            "resourceSpans" | "resource_spans" => Some(Self::Traces),
            "resourceMetrics" | "resource_metrics" => Some(Self::Metrics),
            _ => None,
        }
    }

    pub(super) fn of_protobuf(request: &[u8]) -> Option<Self> {
        let resource = first_nested(request, REQUEST_RESOURCES, REQUEST_RESOURCES)?;
        let scope = first_nested(resource, RESOURCE_SCOPES, SCHEMA_URL)?;
        let record = fields_of(first_nested(scope, SCOPE_RECORDS, SCHEMA_URL)?)?;
        let find = |number, wire_type| {
            let mut fields = record.iter();
            fields.find(|field| field.number == number && field.wire_type == wire_type)
        };
        let length_of = |number| find(number, LENGTH_DELIMITED).map(|field| field.bytes.len());

        let has_ids = length_of(SPAN_TRACE_ID) == Some(TRACE_ID_BYTES)
            && length_of(SPAN_ID) == Some(SPAN_ID_BYTES);
        let has_log_time =
            find(LOG_TIME, FIXED_64).is_some() || find(LOG_OBSERVED_TIME, FIXED_64).is_some();
        let has_body = length_of(LOG_BODY).is_some();
        let has_points = METRIC_DATA.map(length_of).iter().any(Option::is_some);
        let has_name = length_of(METRIC_NAME).is_some();
        if has_ids {
            Some(Self::Traces)
        } else if has_name && has_points {
            Some(Self::Metrics)
        } else if !has_name && (has_log_time || has_body) {
            Some(Self::Logs)
        } else {
            None
        }
    }
}

struct WireField<'a> {
    number: usize,
    wire_type: usize,
    /// Empty for a varint.
    bytes: &'a [u8],
}

/// The first field with this number, of a message that has only length-delimited fields, up to `last_number`.
fn first_nested(message: &[u8], number: usize, last_number: usize) -> Option<&[u8]> {
    let fields = fields_of(message)?;
    let is_expected =
        |field: &WireField<'_>| field.wire_type == LENGTH_DELIMITED && field.number <= last_number;
    if !fields.iter().all(is_expected) {
        return None;
    }
    let field = fields.iter().find(|field| field.number == number)?;
    Some(field.bytes)
}

/// `None` if the bytes are no Protobuf message.
fn fields_of(mut rest: &[u8]) -> Option<Vec<WireField<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let tag = take_varint(&mut rest)?;
        let wire_type = tag % 8;
        let length = match wire_type {
            VARINT => {
                take_varint(&mut rest)?;
                0
            }
            FIXED_64 => 8,
            LENGTH_DELIMITED => take_varint(&mut rest)?,
            FIXED_32 => 4,
            _ => return None,
        };
        fields.push(WireField {
            number: tag / 8,
            wire_type,
            bytes: rest.split_off(..length)?,
        });
    }
    Some(fields)
}

fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    prost::decode_length_delimiter(rest).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
        [&[number * 8 + 2, bytes.len() as u8], bytes].concat()
    }

    fn signal_of(record: &[u8]) -> Option<Signal> {
        Signal::of_protobuf(&field(1, &field(2, &field(2, record))))
    }

    #[test]
    fn a_records_fields_tell_the_signals_apart() {
        let log = [9, 1, 2, 3, 4, 5, 6, 7, 8];
        let span = [field(1, &[7; 16]), field(2, &[7; 8]), field(5, b"GET")].concat();
        let metric = [field(1, b"cpu"), field(5, b"")].concat();

        assert_eq!(signal_of(&log), Some(Signal::Logs));
        assert_eq!(signal_of(&span), Some(Signal::Traces));
        assert_eq!(signal_of(&metric), Some(Signal::Metrics));
        assert_eq!(signal_of(&field(1, b"other")), None);
        assert_eq!(signal_of(&log[..5]), None);
    }
}

//! Writes small MaxMind DB files, for tests and the example.
//!
//! A file is a binary tree over the bits of an address, 16 zero bytes, the values that the tree
//! leads to, a marker, and the metadata. Nothing is shared or packed to save space.
//!
//! The tests of `weirhouse-reference` include this file by its path, and test it by reading what it
//! writes. It must therefore use nothing else from this crate.

use std::net::IpAddr;

use serde_json::Value;

const DATA_SEPARATOR: [u8; 16] = [0; 16];
const METADATA_MARKER: &[u8] = b"\xab\xcd\xefMaxMind.com";

/// The format's number for each type of value.
#[derive(Clone, Copy)]
enum Type {
    String = 2,
    Double = 3,
    Uint16 = 5,
    Uint32 = 6,
    Map = 7,
    Int32 = 8,
    Uint64 = 9,
    Array = 11,
    Boolean = 14,
}

/// A file in which each network, such as `192.0.2.0/24` or `2001:db8::/32`, has its record.
///
/// Where networks overlap, the smaller one counts. The file is IPv4-only unless a network is IPv6.
/// The same networks always give the same bytes.
///
/// # Panics
///
/// If a network is not in CIDR notation, or if a record has what the format lacks: a null, or an
/// integer below -2³¹.
pub fn build(networks: &[(&str, Value)]) -> Vec<u8> {
    let has_ipv6 = networks.iter().any(|(network, _)| network.contains(':'));

    let mut data = Vec::new();
    let mut entries = Vec::new();
    for (network, record) in networks {
        entries.push((prefix_bits(network, has_ipv6), data.len()));
        write_value(&mut data, record);
    }
    entries.sort_by_key(|(bits, _)| bits.len());
    let mut tree = Tree::new();
    for (bits, data_offset) in entries {
        tree.insert(&bits, data_offset);
    }

    let mut file = tree.to_bytes();
    file.extend(DATA_SEPARATOR);
    file.extend(data);
    file.extend(METADATA_MARKER);
    write_metadata(&mut file, tree.nodes.len(), has_ipv6);
    file
}

/// The bits that all addresses of a network start with. In an IPv6 file, IPv4 is under `::/96`.
fn prefix_bits(network: &str, has_ipv6: bool) -> Vec<bool> {
    let Some((address, length)) = parse_network(network) else {
        panic!("{network:?} is not a network such as 192.0.2.0/24");
    };
    let mut bits = Vec::new();
    if has_ipv6 && address.len() == 4 {
        bits.resize(96, false);
    }
    for index in 0..length {
        let mask = 0x80 >> (index % 8);
        bits.push(address[index / 8] & mask != 0);
    }
    bits
}

/// A network's address as bytes, and the length of its prefix in bits.
fn parse_network(network: &str) -> Option<(Vec<u8>, usize)> {
    let (address, length) = network.split_once('/')?;
    let address = match address.parse().ok()? {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let length: usize = length.parse().ok()?;
    if length > address.len() * 8 {
        return None;
    }
    Some((address, length))
}

/// The search tree. Each node has a branch for a 0 bit and one for a 1 bit. The first is the root.
struct Tree {
    nodes: Vec<[Branch; 2]>,
}

#[derive(Clone, Copy)]
enum Branch {
    Empty,
    Node(usize),
    /// An offset into the values.
    Data(usize),
}

impl Tree {
    fn new() -> Self {
        Self {
            nodes: vec![[Branch::Empty; 2]],
        }
    }

    /// Adds a network. Larger networks must come first: a new node takes over the branch that it
    /// replaces on both its sides, so the rest of a larger network keeps its record.
    fn insert(&mut self, bits: &[bool], data_offset: usize) {
        let Some((&last_bit, leading_bits)) = bits.split_last() else {
            self.nodes[0] = [Branch::Data(data_offset); 2];
            return;
        };
        let mut node = 0;
        for &bit in leading_bits {
            let side = usize::from(bit);
            node = match self.nodes[node][side] {
                Branch::Node(child) => child,
                leaf => {
                    let child = self.nodes.len();
                    self.nodes.push([leaf; 2]);
                    self.nodes[node][side] = Branch::Node(child);
                    child
                }
            };
        }
        self.nodes[node][usize::from(last_bit)] = Branch::Data(data_offset);
    }

    /// Writes each branch in 32 bits. The number of nodes means empty, and values come above it.
    fn to_bytes(&self) -> Vec<u8> {
        let node_count = self.nodes.len();
        let mut bytes = Vec::new();
        for branch in self.nodes.iter().flatten() {
            let number = match *branch {
                Branch::Node(node) => node,
                Branch::Empty => node_count,
                Branch::Data(offset) => node_count + DATA_SEPARATOR.len() + offset,
            };
            let number = u32::try_from(number).expect("the file is under 4 GiB");
            bytes.extend(number.to_be_bytes());
        }
        bytes
    }
}

fn write_metadata(bytes: &mut Vec<u8>, node_count: usize, has_ipv6: bool) {
    // Readers insist on these exact types.
    let numbers = [
        ("binary_format_major_version", Type::Uint16, 2),
        ("binary_format_minor_version", Type::Uint16, 0),
        ("build_epoch", Type::Uint64, 1_700_000_000),
        ("ip_version", Type::Uint16, if has_ipv6 { 6 } else { 4 }),
        ("node_count", Type::Uint32, node_count as u64),
        ("record_size", Type::Uint16, 32),
    ];
    let texts = [
        ("database_type", Value::from("Weirhouse-Test")),
        ("description", serde_json::json!({"en": "Made-up data"})),
        ("languages", serde_json::json!(["en"])),
    ];
    write_control(bytes, Type::Map, numbers.len() + texts.len());
    for (name, number_type, number) in numbers {
        write_string(bytes, name);
        write_unsigned(bytes, number_type, number);
    }
    for (name, value) in texts {
        write_string(bytes, name);
        write_value(bytes, &value);
    }
}

fn write_value(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => panic!("a MaxMind DB file has no null, so leave the member out"),
        Value::Bool(value) => write_control(bytes, Type::Boolean, usize::from(*value)),
        Value::Number(number) => write_number(bytes, number),
        Value::String(text) => write_string(bytes, text),
        Value::Array(items) => {
            write_control(bytes, Type::Array, items.len());
            for item in items {
                write_value(bytes, item);
            }
        }
        Value::Object(members) => {
            write_control(bytes, Type::Map, members.len());
            for (name, member) in members {
                write_string(bytes, name);
                write_value(bytes, member);
            }
        }
    }
}

fn write_number(bytes: &mut Vec<u8>, number: &serde_json::Number) {
    if let Some(unsigned) = number.as_u64() {
        if u32::try_from(unsigned).is_ok() {
            write_unsigned(bytes, Type::Uint32, unsigned);
        } else {
            write_unsigned(bytes, Type::Uint64, unsigned);
        }
    } else if let Some(negative) = number.as_i64() {
        let negative = i32::try_from(negative).expect("a negative integer fits in 32 bits");
        write_payload(bytes, Type::Int32, &negative.to_be_bytes());
    } else {
        let float = number.as_f64().expect("any other number is a float");
        write_payload(bytes, Type::Double, &float.to_be_bytes());
    }
}

/// Writes a number without its leading zero bytes.
fn write_unsigned(bytes: &mut Vec<u8>, number_type: Type, number: u64) {
    let zero_bytes = number.leading_zeros() as usize / 8;
    write_payload(bytes, number_type, &number.to_be_bytes()[zero_bytes..]);
}

fn write_string(bytes: &mut Vec<u8>, text: &str) {
    write_payload(bytes, Type::String, text.as_bytes());
}

fn write_payload(bytes: &mut Vec<u8>, value_type: Type, payload: &[u8]) {
    write_control(bytes, value_type, payload.len());
    bytes.extend(payload);
}

/// Writes the byte that starts a value: three bits of type, and five of size. A type above 7
/// follows in a byte of its own, and then a size above 28 in one to three bytes.
fn write_control(bytes: &mut Vec<u8>, value_type: Type, size: usize) {
    let (size_bits, size_bytes) = match size {
        0..29 => (size as u8, Vec::new()),
        29..285 => (29, last_bytes(size - 29, 1)),
        285..65_821 => (30, last_bytes(size - 285, 2)),
        _ => (31, last_bytes(size - 65_821, 3)),
    };
    let type_number = value_type as u8;
    if type_number <= 7 {
        bytes.push((type_number << 5) | size_bits);
    } else {
        bytes.push(size_bits);
        bytes.push(type_number - 7);
    }
    bytes.extend(size_bytes);
}

/// A number in `count` big-endian bytes.
fn last_bytes(number: usize, count: usize) -> Vec<u8> {
    assert!(number >> (8 * count) == 0, "a value is too large");
    let bytes = number.to_be_bytes();
    bytes[bytes.len() - count..].to_vec()
}

//! Random rows of every type, through every format.
//!
//! ClickHouse reads the rows' JSON itself, into the table `wanted`, and exports that as CSV, TSV and
//! Avro. A host loads each format into a table of its own, which must then equal `wanted`.

use fastrand::Rng;

use super::protobuf_struct;
use super::random_json::random_json;
use crate::rig::Rig;

const ROWS: usize = 300;

/// How many rows each exported message holds.
const ROWS_PER_MESSAGE: usize = 10;

const TYPES: [&str; 43] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Int128",
    "Int256",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "UInt128",
    "UInt256",
    "Float32",
    "Float64",
    "Decimal(9, 2)",
    "Decimal(18, 6)",
    "Decimal(38, 10)",
    "Decimal(76, 20)",
    "Bool",
    "String",
    "FixedString(5)",
    "UUID",
    "IPv4",
    "IPv6",
    "Enum8('a' = -3, 'b_b' = 7)",
    "Enum16('a' = 1000, 'b_b' = -2000)",
    "Date",
    "Date32",
    "DateTime",
    "DateTime('Asia/Kathmandu')",
    "DateTime64(2)",
    "DateTime64(9, 'Asia/Tokyo')",
    "Nullable(Int32)",
    "Nullable(UUID)",
    "LowCardinality(String)",
    "LowCardinality(Nullable(String))",
    "Array(Nullable(Decimal(9, 2)))",
    "Array(Array(LowCardinality(String)))",
    "Map(String, Array(Bool))",
    "Map(UInt16, Date)",
    "Tuple(a Int8, b Tuple(c Nullable(String), d Array(IPv6)))",
    "Array(Tuple(UInt256, DateTime64(3)))",
    "JSON",
];

/// ClickHouse's Avro writer would wrap these round, or write them in a layout of its own. So a type
/// whose name holds one of them is exported as text.
const TEXT_IN_AVRO: [&str; 8] = [
    "Int128",
    "Int256",
    "UInt32",
    "UInt64",
    "IPv4",
    "DateTime",
    "JSON",
    "Map(UInt16",
];

struct Column {
    name: String,
    type_name: &'static str,
}

impl Column {
    fn definition(&self) -> String {
        format!("{} {}", self.name, self.type_name)
    }

    /// How to select it for an export to Avro.
    fn for_avro(&self) -> String {
        let Self { name, type_name } = self;
        let needs_text = TEXT_IN_AVRO.iter().any(|part| type_name.contains(part));
        if !needs_text || type_name.starts_with("Tuple") {
            name.clone()
        } else if type_name.starts_with("Array(Tuple") {
            format!(
                "arrayMap(x -> (toString(x.1), x.2), {name})\
                 ::Array(Tuple(a String, b DateTime64(3))) AS {name}"
            )
        } else if type_name.starts_with("Map") {
            format!("{name}::Map(String, Date) AS {name}")
        } else {
            format!("toString({name}) AS {name}")
        }
    }
}

/// All the rows in one format.
struct Encoding {
    /// It is also the name of the view and its table.
    format: &'static str,
    messages: Vec<Vec<u8>>,
    /// The stream's `columns`.
    definitions: String,
    /// More of the stream's keys.
    keys: &'static str,
}

/// A column for each type that the server has.
fn columns_for(rig: &Rig) -> Vec<Column> {
    let mut types = Vec::from(TYPES);
    if rig.server_version().starts_with("24.8.") {
        types.retain(|type_name| *type_name != "JSON");
    }
    let column = |(index, type_name)| Column {
        name: format!("c{index}"),
        type_name,
    };
    types.into_iter().enumerate().map(column).collect()
}

/// The columns as `CREATE TABLE` lists them, after an `id`.
fn definitions(columns: &[Column]) -> String {
    let definitions: Vec<String> = columns.iter().map(Column::definition).collect();
    format!("id UInt32, {}", definitions.join(", "))
}

fn random_row(id: usize, columns: &[Column], rng: &mut Rng) -> String {
    let mut row = format!("{{\"id\":{id}");
    for column in columns {
        let value = random_json(&column.type_name.parse().unwrap(), rng);
        row += &format!(",\"{}\":{value}", column.name);
    }
    row + "}"
}

/// Creates the table `wanted`, and has ClickHouse parse the rows into it.
fn store_wanted(rig: &Rig, columns: &[Column], rows: &[String]) {
    rig.create_table("wanted", &definitions(columns));

    // Older servers read a float exactly only in a function, so those columns come in as text.
    let mut structure = definitions(columns);
    let mut casts = Vec::new();
    for column in columns {
        let Column { name, type_name } = column;
        if type_name.starts_with("Float") {
            structure = structure.replace(&column.definition(), &format!("{name} String"));
            casts.push(format!("to{type_name}({name}) AS {name}"));
        }
    }

    let casts = casts.join(", ");
    let structure = weirhouse_types::quote_text(&structure);
    let rows = rows.join("\n");
    rig.query(&format!(
        "INSERT INTO wanted SELECT * REPLACE ({casts}) FROM input({structure}) \
         SETTINGS precise_float_parsing = 1 FORMAT JSONEachRow\n{rows}"
    ));
}

/// The rows of `wanted` as messages in one of ClickHouse's output formats.
fn export(rig: &Rig, select: &str, format: &str) -> Vec<Vec<u8>> {
    let settings = "output_format_csv_serialize_tuple_into_separate_columns = 0, \
        output_format_avro_string_column_pattern = '.*', output_format_avro_codec = 'deflate'";
    let mut messages = Vec::new();
    for index in 0..ROWS / ROWS_PER_MESSAGE {
        let query = format!(
            "SELECT {select} FROM wanted WHERE intDiv(id, {ROWS_PER_MESSAGE}) = {index} \
             SETTINGS {settings} FORMAT {format}"
        );
        messages.push(rig.sql.bytes(query.as_bytes()).unwrap());
    }
    messages
}

/// Encodes the rows in each format, and writes the one schema file that they need.
fn encode_in_every_format(rig: &Rig, columns: &[Column], rows: &[String]) -> [Encoding; 5] {
    let json = Encoding {
        format: "json",
        messages: rows.iter().map(|row| row.clone().into_bytes()).collect(),
        definitions: definitions(columns),
        keys: "",
    };
    let csv = Encoding {
        format: "csv",
        messages: export(rig, "*", "CSV"),
        definitions: definitions(columns),
        keys: "",
    };
    let tsv = Encoding {
        format: "tsv",
        messages: export(rig, "*", "TSVWithNames"),
        definitions: definitions(columns),
        keys: "csv.header = true",
    };

    let avro_columns: Vec<String> = columns.iter().map(Column::for_avro).collect();
    let avro = Encoding {
        format: "avro",
        messages: export(rig, &format!("id, {}", avro_columns.join(", ")), "Avro"),
        // An Avro record's fields have names.
        definitions: definitions(columns).replace(
            "Tuple(UInt256, DateTime64(3))",
            "Tuple(a UInt256, b DateTime64(3))",
        ),
        keys: "",
    };

    let protobuf = Encoding {
        format: "protobuf",
        messages: rows
            .iter()
            .map(|row| protobuf_struct::encode_object(row))
            .collect(),
        definitions: definitions(columns),
        keys: "schema = 'any.proto'\nmessage = 'google.protobuf.Struct'",
    };
    rig.folder.write(
        "any.proto",
        "syntax = 'proto3'; import 'google/protobuf/struct.proto';",
    );

    [json, csv, tsv, avro, protobuf]
}

/// Gives an encoding a topic with its messages, and a table. Returns the config of its stream.
fn prepare_stream(rig: &Rig, encoding: &Encoding) -> String {
    let Encoding {
        format,
        messages,
        definitions,
        keys,
    } = encoding;
    let topic = format!("{}_{format}", rig.name);
    rig.brokers.create_topic(&topic, 1, &[]).unwrap();
    rig.brokers.produce(&topic, 1, messages).unwrap();
    rig.query(&format!("CREATE TABLE {format} AS wanted"));
    format!(
        "[[stream]]\nname = '{topic}'\nformat = '{format}'\ncolumns = \"{definitions}\"\n\
         {keys}\nview = [{{ name = '{format}' }}]\n"
    )
}

fn assert_column_survived(rig: &Rig, column: &Column, format: &str) {
    let Column { name, type_name } = column;
    let values_in = |table: &str| {
        rig.query(&format!(
            "SELECT {name} FROM {table} ORDER BY id FORMAT JSONCompactEachRow"
        ))
    };
    let wanted = values_in("wanted");
    let found = values_in(format);

    assert_eq!(found.lines().count(), ROWS);
    for (found, wanted) in found.lines().zip(wanted.lines()) {
        assert_eq!(found, wanted, "{type_name} through {format}");
    }
}

#[test]
fn random_values_of_every_type_survive_every_format() {
    let rig = Rig::new(1);
    let mut rng = Rng::with_seed(4);
    let columns = columns_for(&rig);
    let rows: Vec<String> = (0..ROWS)
        .map(|id| random_row(id, &columns, &mut rng))
        .collect();
    store_wanted(&rig, &columns, &rows);
    let encodings = encode_in_every_format(&rig, &columns, &rows);
    let mut config = "clickhouse.compression = 'lz4'\n".to_owned();
    for encoding in &encodings {
        config += &prepare_stream(&rig, encoding);
    }
    rig.configure(&config);

    rig.catch_up();

    let letters = rig.query("SELECT stream, reason FROM weirhouse_dead_letters LIMIT 3 BY stream");
    assert_eq!(letters, "");
    for encoding in &encodings {
        for column in &columns {
            assert_column_survived(&rig, column, encoding.format);
        }
    }
    // The server must hash each type in the same way before and after it is stored.
    rig.run("verify json");
}

//! The targets for formats that have no schema: JSON, CSV and TSV, and raw bytes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use weirhouse_decode::{
    ColumnOptions, CsvOptions, Decoder, Encoding, Format, Framing, Layout, Path, Spec, split_text,
};

use crate::decoding::{
    assert_fast_paths_agree, assert_repeatable, decoder_for, layout_with_columns,
};
use crate::target::Target;

pub(crate) const JSON: Target = Target {
    name: "json",
    run: fuzz_json,
    seeds: &[
        concat!(
            r#"[{"n":1.0,"s":"a\u00e9\n","t":{"a":[1,null],"m":{"k":"2"}},"#,
            r#""e.k":["x"],"j":{"a":1},"in":"{\"x\":[2]}"}]"#,
        )
        .as_bytes(),
        concat!(
            r#"{"v":[[1,{"x":1,"y":-inf}]],"d":[1,{"a":null}],"k":{"a":{"b":"2"},"l":[[2024,2,29]]},"#,
            r#""x.y":{"z":"9:30 pm"},"b":["AfM=",{"scale":1,"value":"AQ=="}]}"#,
        )
        .as_bytes(),
    ],
};

fn fuzz_json(bytes: &[u8]) {
    static DECODER: LazyLock<Decoder> = LazyLock::new(json_decoder);

    assert_fast_paths_agree(&DECODER, bytes);
    split_text(bytes, &Layout::default());
}

/// It has a column of each nested type, one that is found by a path, and one in base64.
fn json_decoder() -> Decoder {
    const COLUMNS: &str = "n Int32, s String, \
        t Tuple(a Array(Nullable(UInt8)), m Map(String, Decimal(9, 2))), \
        e Nested(k String, v Bool), j JSON, p Array(Float64), \
        v Variant(String, Int64, Array(Date), Map(UInt8, Point)), d Dynamic, \
        k JSON(a.b UInt8, l Array(DateTime64(3))), `x.y.z` Time64(3), b Array(Decimal(9, 2))";

    let by_path = ColumnOptions {
        path: Some(Path::Dotted("in.x[*]".into())),
        ..ColumnOptions::default()
    };
    let in_base64 = ColumnOptions {
        encoding: Some(Encoding::Base64),
        ..ColumnOptions::default()
    };
    let spec = Spec {
        value: layout_with_columns(Format::Json, COLUMNS),
        column: BTreeMap::from([("p".into(), by_path), ("b".into(), in_base64)]),
        ..Spec::default()
    };
    Decoder::new(&spec, None).expect("the target's spec is valid")
}

pub(crate) const CSV: Target = Target {
    name: "csv",
    run: fuzz_csv,
    seeds: &[
        b"1,\"a\"\"b\",\"['x',NULL]\"\r\n",
        b"n\ts\ta\n\\N\ta\\tb\t[]\n",
    ],
};

fn fuzz_csv(bytes: &[u8]) {
    static LAYOUTS: LazyLock<[Layout; 3]> = LazyLock::new(csv_layouts);
    static DECODERS: LazyLock<[Decoder; 3]> = LazyLock::new(|| csv_layouts().map(decoder_for));

    for decoder in DECODERS.iter() {
        assert_repeatable(decoder, bytes);
    }
    for layout in LAYOUTS.iter() {
        split_text(bytes, layout);
    }
}

fn csv_layouts() -> [Layout; 3] {
    let unusual = CsvOptions {
        delimiter: Some("||".into()),
        backslash: Some(true),
        decimal_comma: true,
        ..CsvOptions::default()
    };
    let with_header = CsvOptions {
        header: true,
        ..CsvOptions::default()
    };
    [
        csv_layout(Format::Csv, CsvOptions::default()),
        csv_layout(Format::Csv, unusual),
        csv_layout(Format::Tsv, with_header),
    ]
}

fn csv_layout(format: Format, options: CsvOptions) -> Layout {
    const COLUMNS: &str =
        "n Nullable(Float32), s String, a Variant(Array(Nullable(String)), Int8, String)";

    Layout {
        csv: options,
        ..layout_with_columns(format, COLUMNS)
    }
}

pub(crate) const RAW: Target = Target {
    name: "raw",
    run: fuzz_raw,
    seeds: &[b"[{\"a\":1},\r\n2]", b"\0\0\0\x07"],
};

fn fuzz_raw(bytes: &[u8]) {
    static DECODERS: LazyLock<[Decoder; 3]> = LazyLock::new(|| raw_layouts().map(decoder_for));

    for decoder in DECODERS.iter() {
        assert_repeatable(decoder, bytes);
    }
}

fn raw_layouts() -> [Layout; 3] {
    let text = layout_with_columns(Format::Raw, "s String, _headers Map(String, String)");
    let lines = Layout {
        framing: Some(Framing::Lines),
        ..text.clone()
    };
    let json_values = Layout {
        framing: Some(Framing::JsonValues),
        ..text
    };
    let numbers = layout_with_columns(Format::Raw, "n Int64, _key UInt32");
    [lines, json_values, numbers]
}

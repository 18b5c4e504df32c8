//! CSV and TSV files.

use weirhouse_reference::DataError;
use weirhouse_reference::DataFormat::{Csv, Tsv};

use crate::{assert_contains, column_names, load, open, refusal, row};

#[test]
fn a_row_has_the_wanted_columns_in_their_order_as_strings() {
    let data = load(Csv, "id,plan,price\n007,pro,1.50\n8,,\n");
    let all = open(&data, "id", &[]).unwrap();
    assert_eq!(
        row(&all, "007"),
        r#"{"id":"007","plan":"pro","price":"1.50"}"#
    );
    assert_eq!(all.find("7"), Ok(None));
    assert_eq!(all.find("id"), Ok(None));

    let some = open(&data, "id", &["price", "plan"]).unwrap();
    assert_eq!(row(&some, "8"), r#"{"price":"","plan":""}"#);
    assert_eq!(column_names(&data), ["id", "plan", "price"]);
    assert_eq!(data.columns().unwrap()[0].type_name, "String");
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let files = [
        "id,plan\n1,free\n2,pro\n",
        "id,plan\n1,free\n2,pro",
        "\u{feff}id,plan\n1,free\n2,pro\n",
        "\u{feff}\"id\",\"plan\"\n\"1\",\"free\"\n\"2\",\"pro\"\n",
        "id,plan\r\n1,free\r\n2,pro\r\n",
        "id,plan\r1,free\r2,pro\r",
        "\n,\n\"\",\"\"\nid,plan\n\n1,free\n,\n  \n,,,\n\"\",\"\"\n2,pro\n\n\n",
        "id;plan\n1;free\n;\n2;pro\n",
        "id\tplan\n1\tfree\n2\tpro\n",
        "id|plan\n1|free\n2|pro\n",
        "sep=;\nid;plan;a,b\n1;free;x\n2;pro;y\n",
        "id;plan;\"a,b\"\n1;free;1,5\n2;pro;2,5\n",
        "id;size 5\";plan\n1;x;free\n2;y;pro\n",
        "\"two\nlines\";id;plan\nx;1;free\ny;2;pro\n",
        "ID,Plan\n1,free\n2,pro\n",
        " id ,plan \n1,free\n2,pro\n",
        " \"id\" , \"plan\"\n1, free\n2, \"pro\" \n",
        "id,plan,,\n1,free,,\n2,pro,,\n",
        "plan,id\nfree,1\nnobody,\nno one,\npro,2\n",
    ];
    for file in files {
        let table = open(&load(Csv, file), "id", &["plan"]).expect(file);
        assert_eq!(row(&table, "1"), r#"{"plan":"free"}"#, "{file:?}");
        assert_eq!(row(&table, "2"), r#"{"plan":"pro"}"#, "{file:?}");
        assert_eq!(table.find(""), Ok(None), "{file:?}");
    }
}

#[test]
fn values_keep_their_quotes_line_breaks_and_spaces() {
    let file = "id,note\n\"a,\"\"b\"\"\",\"one\r\n\r\ntwo\"\n c , 5\" nail \n\u{feff}d,\\N\n";
    let table = open(&load(Csv, file), "id", &["note"]).unwrap();
    assert_eq!(row(&table, "a,\"b\""), r#"{"note":"one\r\n\r\ntwo"}"#);
    assert_eq!(row(&table, " c "), r#"{"note":" 5\" nail "}"#);
    assert_eq!(row(&table, "\u{feff}d"), r#"{"note":"\\N"}"#);
}

#[test]
fn a_tsv_file_is_split_only_at_tabs() {
    let data = load(Tsv, "id\tname, full\n1\t\"Lovelace,\tAda\"\n");
    let table = open(&data, "id", &[]).unwrap();
    assert_eq!(
        row(&table, "1"),
        r#"{"id":"1","name, full":"Lovelace,\tAda"}"#
    );
}

#[test]
fn a_file_may_have_one_column_or_no_rows() {
    let list = open(&load(Csv, "id\na;b\n"), "id", &[]).unwrap();
    assert_eq!(row(&list, "a;b"), r#"{"id":"a;b"}"#);
    let header_only = open(&load(Csv, "id,plan"), "id", &[]).unwrap();
    assert_eq!(header_only.find("1"), Ok(None));
}

#[test]
fn columns_without_a_name_are_left_out() {
    let data = load(Csv, ",id,\n0,a,\n");
    assert_eq!(column_names(&data), ["id"]);
    assert_eq!(row(&open(&data, "id", &[]).unwrap(), "a"), r#"{"id":"a"}"#);
}

#[test]
fn an_exact_name_is_preferred_and_a_doubtful_one_is_refused() {
    let data = load(Csv, "id,Plan,PLAN,note,note\n1,a,b,c,d\n");
    let table = open(&data, "id", &["PLAN"]).unwrap();
    assert_eq!(row(&table, "1"), r#"{"PLAN":"b"}"#);

    let error = open(&data, "id", &["plan"]).unwrap_err().to_string();
    assert_contains(&error, r#"could be "plan": "Plan", "PLAN""#);
    for wanted in [&["note"][..], &[]] {
        let error = open(&data, "id", wanted).unwrap_err().to_string();
        assert_contains(&error, r#"could be "note""#);
    }
}

#[test]
fn an_unknown_column_lists_the_files_columns() {
    let data = load(Csv, "id,plan\n1,pro\n");
    for (key, wanted) in [("tier", "plan"), ("id", "tier")] {
        assert_contains(
            &open(&data, key, &[wanted]).unwrap_err().to_string(),
            r#"it has no column "tier". Its header, on line 1, has "id", "plan"."#,
        );
    }
}

#[test]
fn a_malformed_file_is_refused_with_the_cause_and_the_line() {
    let cases = [
        ("", "it is empty"),
        ("\u{feff}\n,,\n", "it is empty"),
        ("\nid;a,b\n", "on line 2, has both ';' and ','"),
        (
            "id,a\n1,x\n2\n",
            "line 3 has 1 value(s), but the header on line 1 has 2",
        ),
        ("id,a\r\n1,\"x\r\ny\"\r\n2,x,y\r\n", "line 4 has 3 value(s)"),
        ("id,a\n1,x\n2,\"y\n3,z\n", "on line 3 is never closed"),
        ("id,\"a\n1,x\n", "on line 1 is never closed"),
        (
            "id,a\n1,\"x\n2,\"y\"\n",
            "on line 2 goes on after its closing quote, on line 3",
        ),
        (
            "id,a\n1,x\n\n2,y\n\"1\",z\n",
            r#"lines 2 and 5 both have the key "1""#,
        ),
    ];
    for (file, cause) in cases {
        assert_contains(&refusal(Csv, file), cause);
    }
}

#[test]
fn a_title_above_the_header_is_named_as_a_possible_cause() {
    for file in ["Plans\nid,plan\n1,pro\n", "Plans,\nid,plan\n1,pro\n"] {
        assert_contains(&refusal(Csv, file), "title");
    }
}

#[test]
fn another_encoding_is_refused_by_name_but_can_be_read_as_bytes() {
    for text in ["id,plan\n", "\u{feff}id,plan\n", "id,é\n"] {
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [little, big] {
            assert_contains(&refusal(Csv, &bytes), "UTF-16");
            assert_eq!(load(Csv, &bytes).bytes(), bytes);
        }
    }
    let latin = load(Csv, b"id,city\n1,Bonn\n2,K\xf6ln\n");
    assert_eq!(latin.columns(), Err(DataError::NotUtf8 { line: 3 }));
}

#[test]
fn an_error_does_not_quote_long_values_or_list_every_column() {
    let long = "é".repeat(5000);
    let duplicate = refusal(Csv, format!("id\n{long}\n{long}\n"));
    assert!(duplicate.len() < 400, "{duplicate}");

    let unknown = refusal(Csv, ["name"; 500].join(","));
    assert_contains(&unknown, "and 460 more");
}

//! Inputs written from faults that users of other tools have reported. Each goes through Kafka to a
//! table. `data/README.md` describes the fields of a case.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};
use xtask::http::{Request, Server, response};

use crate::rig::{Folder, Rig, WINDOW, from_hex, plugin};

/// One line of `data/value-cases.jsonl`.
struct Case(Value);

impl Case {
    fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    /// It is also the name of the case's view and table.
    fn id(&self) -> &str {
        self.text("id").unwrap()
    }

    fn is_true(&self, key: &str) -> bool {
        self.0[key] == true
    }

    /// The name of its stream and topic, which no other test's has.
    fn stream_name(&self, rig: &Rig) -> String {
        format!("{}_{}", rig.name, self.id())
    }

    /// One payload or a list of them, given as text under `key`, or as hex under `{key}_hex`. A null
    /// or absent one is `None`.
    fn payloads(&self, key: &str) -> Vec<Option<Vec<u8>>> {
        let hex = &self.0[format!("{key}_hex")];
        if hex.is_null() {
            decode_each(&self.0[key], |text| text.into())
        } else {
            decode_each(hex, from_hex)
        }
    }

    fn headers(&self) -> OwnedHeaders {
        let mut headers = OwnedHeaders::new();
        if let Some(pairs) = self.0["headers"].as_array() {
            for pair in pairs {
                headers = headers.insert(Header {
                    key: pair[0].as_str().unwrap(),
                    value: pair[1].as_str(),
                });
            }
        }
        headers
    }

    fn create_table(&self, rig: &Rig) {
        let name = self.id();
        let engine = self.text("engine").unwrap_or("MergeTree ORDER BY tuple()");
        let columns = self.text("table").unwrap();
        rig.query(&format!(
            "CREATE TABLE {name} ({columns}) ENGINE = {engine} {WINDOW}"
        ));
    }

    fn produce(&self, rig: &Rig) {
        let topic = self.stream_name(rig);
        let producer = rig.brokers.producer(&[]).unwrap();
        let key = self.payloads("key").remove(0);
        for value in self.payloads("message") {
            let mut record = BaseRecord::to(&topic).partition(0).headers(self.headers());
            record.key = key.as_deref();
            record.payload = value.as_deref();
            producer.send(record).unwrap();
        }
        producer.flush().unwrap();
    }

    /// The config of its stream. If that has a schema, this writes the file into `folder`.
    fn stream_config(&self, name: &str, folder: &Folder, registry: &Server) -> String {
        // A JSON string is a TOML string too, so `json!` does the quoting.
        let mut lines = vec![
            format!("[[stream]]\nname = '{name}'"),
            format!("format = {}", self.0["format"]),
        ];
        if let Some(columns) = self.text("columns") {
            lines.push(format!("columns = {}", json!(columns)));
        }
        if let Some(schema) = self.text("schema") {
            folder.write(name, schema);
            lines.push(format!("schema = '{name}'"));
        }
        let registry_url = format!("{}/{}", registry.url(), self.id());
        let stream_keys = self.text("config").unwrap_or_default();
        lines.push(stream_keys.replace("${REGISTRY}", &registry_url));

        lines.push(format!("[[stream.view]]\nname = '{}'", self.id()));
        if let Some(plugin_name) = self.text("plugin") {
            lines.push(format!("plugin = {}", json!(plugin(plugin_name))));
        }
        lines.push(self.text("view").unwrap_or_default().into());
        lines.join("\n") + "\n"
    }

    fn is_refused_at_start(&self, registry: &Server) -> bool {
        let folder = Folder::new();
        folder.write_config(&self.stream_config("s", &folder, registry));
        let ddl = folder.command("ddl").output().unwrap();
        !ddl.status.success()
    }

    /// Whether these rows, as sorted TSV, and this many dead letters are a result that it allows.
    fn accepts(&self, rows: &str, dead_letters: usize) -> bool {
        let is_rejected = rows.is_empty() && dead_letters > 0;
        let Some(expected) = self.text("expect") else {
            return is_rejected;
        };
        let expected_letters = self.0["dead"].as_u64().unwrap_or(0);

        let is_expected = rows == expected && dead_letters as u64 == expected_letters;
        let is_alternative = self.text("also") == Some(rows) && rows != expected;
        is_expected || is_alternative || (is_rejected && self.is_true("or_dead"))
    }

    /// Describes what was stored, if the case does not allow that.
    fn mismatch(&self, rig: &Rig) -> Option<String> {
        let select = format!("SELECT {} FROM {}", self.text("query").unwrap(), self.id());
        let stored = rig.sql.bytes(select.as_bytes()).unwrap();
        let stored = String::from_utf8(stored).unwrap();
        let mut rows: Vec<&str> = stored.lines().collect();
        rows.sort_unstable();
        let reasons = rig.query(&format!(
            "SELECT reason FROM weirhouse_dead_letters WHERE stream = '{}'",
            self.stream_name(rig)
        ));

        if self.accepts(&rows.join("\n"), reasons.lines().count()) {
            return None;
        }
        Some(format!("{rows:?} and {reasons:?} for {}", self.0))
    }
}

/// Decodes a string, or each string of a list. A null becomes `None`.
fn decode_each(given: &Value, decode: fn(&str) -> Vec<u8>) -> Vec<Option<Vec<u8>>> {
    let items = match given {
        Value::Array(items) => items.as_slice(),
        item => std::slice::from_ref(item),
    };
    items.iter().map(|item| item.as_str().map(decode)).collect()
}

/// A schema registry that serves each case's schemas under a path of the case's id.
fn start_registry(cases: &[Case]) -> Server {
    let schemas: Value = cases
        .iter()
        .map(|case| (case.id(), case.0["registry"].clone()))
        .collect();
    let answer = move |request: Request| {
        let path: Vec<&str> = request.target().split(['/', '?']).collect();
        match path[1..] {
            [case, "schemas", "ids", id, ..] if schemas[case][id].is_string() => {
                response(200, &json!({ "schema": schemas[case][id] }).to_string())
            }
            _ => response(404, r#"{"error_code":40401}"#),
        }
    };
    Server::start(answer).unwrap()
}

#[test]
fn every_value_case_passes_through_to_a_real_table() {
    let mut cases: Vec<Case> = include_str!("data/value-cases.jsonl")
        .lines()
        .map(|line| Case(serde_json::from_str(line).unwrap()))
        .collect();
    assert_eq!(cases.len(), 85);
    let registry = start_registry(&cases);

    // One host runs all the cases, so any whose config is refused must be taken out first.
    let is_refused =
        |case: &mut Case| case.is_true("or_refused") && case.is_refused_at_start(&registry);
    let refused: Vec<Case> = cases.extract_if(.., is_refused).collect();
    let refused_ids: Vec<&str> = refused.iter().map(Case::id).collect();
    assert_eq!(refused_ids, ["R63c"]);

    let rig = Rig::new(1);
    let topics: Vec<String> = cases.iter().map(|case| case.stream_name(&rig)).collect();
    rig.brokers.create_topics(&topics).unwrap();
    let mut config = "host.memory = '1GiB'\n".to_owned();
    for case in &cases {
        case.create_table(&rig);
        case.produce(&rig);
        config += &case.stream_config(&case.stream_name(&rig), &rig.folder, &registry);
    }
    rig.configure(&config);

    rig.catch_up();

    let mismatches: Vec<String> = cases
        .iter()
        .filter_map(|case| case.mismatch(&rig))
        .collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n\n"));
}

//! Inputs written from faults that users of other tools have reported. Each goes through Kafka to a table.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};
use xtask::http::{Server, response};

use crate::rig::*;

struct Case(Value);

impl Case {
    fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    fn id(&self) -> &str {
        self.text("id").unwrap()
    }

    fn allows(&self, key: &str) -> bool {
        self.0[key] == true
    }

    /// What is under `key` as text, or under `key_hex`. A null is a tombstone.
    fn payloads(&self, key: &str) -> Vec<Option<Vec<u8>>> {
        let hex = &self.0[format!("{key}_hex")];
        let given = if hex.is_null() { &self.0[key] } else { hex };
        let items = given.as_array().cloned().unwrap_or(vec![given.clone()]);
        let bytes = |text: &str| {
            if hex.is_null() {
                text.into()
            } else {
                from_hex(text)
            }
        };
        items.iter().map(|item| item.as_str().map(bytes)).collect()
    }

    fn produce(&self, rig: &Rig, topic: &str) {
        let producer = rig.brokers.producer(&[]).unwrap();
        let key = self.payloads("key").remove(0);
        for value in self.payloads("message") {
            let mut headers = OwnedHeaders::new();
            for header in self.0["headers"].as_array().into_iter().flatten() {
                headers = headers.insert(Header {
                    key: header[0].as_str().unwrap(),
                    value: header[1].as_str(),
                });
            }
            let mut record = BaseRecord::to(topic).partition(0).headers(headers);
            record.key = key.as_deref();
            record.payload = value.as_deref();
            producer.send(record).unwrap();
        }
        producer.flush().unwrap();
    }

    /// It also writes the schema's file into the folder.
    fn stream(&self, name: &str, folder: &Folder, registry: &Server) -> String {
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
        let own_registry = format!("{}/{}", registry.url(), self.id());
        lines.push(
            self.text("config")
                .unwrap_or_default()
                .replace("${REGISTRY}", &own_registry),
        );
        lines.push(format!("[[stream.view]]\nname = '{}'", self.id()));
        if let Some(name) = self.text("plugin") {
            lines.push(format!("plugin = {}", json!(plugin(name))));
        }
        lines.push(self.text("view").unwrap_or_default().into());
        lines.join("\n") + "\n"
    }

    fn is_refused_at_start(&self, registry: &Server) -> bool {
        let folder = Folder::new("");
        folder.write("weirhouse.toml", self.stream("s", &folder, registry));
        !folder.command("ddl").output().unwrap().status.success()
    }

    fn is_right(&self, rows: &str, letters: usize) -> bool {
        let is_only_dead = rows.is_empty() && letters > 0;
        let Some(expected) = self.text("expect") else {
            return is_only_dead;
        };
        (rows == expected && letters as u64 == self.0["dead"].as_u64().unwrap_or(0))
            || (self.text("also") == Some(rows) && rows != expected)
            || (self.allows("or_dead") && is_only_dead)
    }
}

/// Serves each case's schemas under its id.
fn registry(cases: &[Case]) -> Server {
    let schemas: Value = cases
        .iter()
        .map(|case| (case.id(), case.0["registry"].clone()))
        .collect();
    let server = Server::start(move |request| {
        let path = Vec::from_iter(request.target().split(['/', '?']));
        match path[1..] {
            [case, "schemas", "ids", id, ..] if schemas[case][id].is_string() => {
                response(200, &json!({ "schema": schemas[case][id] }).to_string())
            }
            _ => response(404, r#"{"error_code":40401}"#),
        }
    });
    server.unwrap()
}

#[test]
fn every_value_case_passes_through_to_a_real_table() {
    let lines = include_str!("data/value-cases.jsonl").lines();
    let mut cases = Vec::from_iter(lines.map(|line| Case(serde_json::from_str(line).unwrap())));
    assert_eq!(cases.len(), 85);
    let registry = registry(&cases);
    let refused = cases.extract_if(.., |case| {
        case.allows("or_refused") && case.is_refused_at_start(&registry)
    });
    assert_eq!(
        Vec::from_iter(refused.map(|case| case.id().to_owned())),
        ["R63c"]
    );

    let rig = Rig::new(1);
    let stream_name = |case: &Case| format!("{}_{}", rig.name, case.id());
    rig.brokers
        .create_topics(&Vec::from_iter(cases.iter().map(stream_name)))
        .unwrap();
    let mut config = "host.memory = '1GiB'\n".to_owned();
    for case in &cases {
        let engine = case.text("engine").unwrap_or("MergeTree ORDER BY tuple()");
        let columns = case.text("table").unwrap();
        rig.query(&format!(
            "CREATE TABLE {} ({columns}) ENGINE = {engine} {WINDOW}",
            case.id()
        ));
        case.produce(&rig, &stream_name(case));
        config += &case.stream(&stream_name(case), &rig.folder, &registry);
    }
    rig.config(&config);
    rig.catch_up();

    let mut wrong = Vec::new();
    for case in &cases {
        let select = format!("SELECT {} FROM {}", case.text("query").unwrap(), case.id());
        let stored = String::from_utf8(rig.sql.bytes(select.as_bytes()).unwrap()).unwrap();
        let mut rows = Vec::from_iter(stored.lines());
        rows.sort_unstable();
        let reasons = rig.query(&format!(
            "SELECT reason FROM weirhouse_dead_letters WHERE stream = '{}'",
            stream_name(case)
        ));
        if !case.is_right(&rows.join("\n"), reasons.lines().count()) {
            wrong.push(format!("{rows:?} and {reasons:?} for {}", case.0));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

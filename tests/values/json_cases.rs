//! The cases of `data/json-cases.jsonl`, each a message with one value for a column of one type.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::rig::Rig;

/// The cases whose dates lie outside the years 1900 to 2299.
const NEED_FULL_CALENDAR: [&str; 5] = [
    "date-018",
    "date-019",
    "date-020",
    "date-021",
    "datetime64-011",
];

/// Stands for a dead letter, in place of a stored value.
const REJECTED: &str = "rejected";

/// A way in which a case writes the value that it expects.
#[derive(Clone, Copy)]
struct Spelling {
    /// The case's field.
    key: &'static str,
    /// The SQL that writes the column `v` in the same way.
    select: &'static str,
}

const AS_JSON: Spelling = Spelling {
    key: "expect",
    select: "toJSONString(v)",
};

/// The first of these that a case has takes the place of [`AS_JSON`].
const OTHER_SPELLINGS: [Spelling; 3] = [
    Spelling {
        key: "expect_hex",
        select: "lower(hex(toJSONString(v)))",
    },
    Spelling {
        key: "expect_tostring",
        select: "toString(v)",
    },
    Spelling {
        key: "expect_epoch",
        select: "toUnixTimestamp(v)",
    },
];

struct Case(Value);

impl Case {
    fn column_type(&self) -> &str {
        self.0["type"].as_str().unwrap()
    }

    fn message(&self) -> Vec<u8> {
        if let Some(text) = self.0["message"].as_str() {
            return text.into();
        }
        let base64 = self.0["message_b64"].as_str().unwrap();
        STANDARD.decode(base64).unwrap()
    }

    fn needs_full_calendar(&self) -> bool {
        NEED_FULL_CALENDAR.iter().any(|id| self.0["id"] == *id)
    }

    fn spelling(&self) -> Spelling {
        OTHER_SPELLINGS
            .into_iter()
            .find(|spelling| self.0.get(spelling.key).is_some())
            .unwrap_or(AS_JSON)
    }

    /// What [`Self::found`] must give on a server that has the full calendar.
    fn expected(&self) -> String {
        if self.0["expect"].is_null() {
            return REJECTED.into();
        }
        match &self.0[self.spelling().key] {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// What became of its message, which had this offset in the stream and table called `name`.
    fn found(&self, rig: &Rig, name: &str, offset: usize) -> String {
        let select = self.spelling().select;
        rig.query(&format!(
            "SELECT ifNull(toString({select}), 'null') FROM {name} WHERE _offset = {offset} \
             UNION ALL SELECT '{REJECTED}' FROM weirhouse_dead_letters \
             WHERE stream = '{name}' AND offset = {offset} FORMAT TSVRaw"
        ))
    }
}

#[test]
fn every_json_case_passes_through_to_a_real_table() {
    let cases: Vec<Case> = include_str!("../data/json-cases.jsonl")
        .lines()
        .map(|line| Case(serde_json::from_str(line).unwrap()))
        .collect();
    assert_eq!(cases.len(), 358);
    let mut cases_by_type: BTreeMap<&str, Vec<&Case>> = BTreeMap::new();
    for case in &cases {
        cases_by_type
            .entry(case.column_type())
            .or_default()
            .push(case);
    }

    // Each type has a topic, a stream and a table, all of one name, so that one host loads them all.
    let rig = Rig::new(1);
    let name_of = |type_index: usize| format!("{}_{type_index}", rig.name);
    let mut config = "host.memory = '1GiB'\n".to_owned();
    for (type_index, (column_type, cases)) in cases_by_type.iter().enumerate() {
        let name = name_of(type_index);
        rig.brokers.create_topic(&name, 1, &[]).unwrap();
        let messages = cases.iter().map(|case| case.message());
        rig.brokers.produce(&name, 1, messages).unwrap();
        rig.create_table(&name, &format!("_offset UInt64, v {column_type}"));
        config += &format!("[[stream]]\nname = '{name}'\nview = [{{ name = '{name}' }}]\n");
    }
    rig.configure(&config);

    rig.catch_up();

    let has_full_calendar = rig.has_full_calendar();
    let mut mismatches = Vec::new();
    for (type_index, cases) in cases_by_type.values().enumerate() {
        for (offset, case) in cases.iter().enumerate() {
            let found = case.found(&rig, &name_of(type_index), offset);
            let expected = if case.needs_full_calendar() && !has_full_calendar {
                REJECTED.into()
            } else {
                case.expected()
            };
            if found != expected {
                mismatches.push(format!("{found:?} for {}", case.0));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

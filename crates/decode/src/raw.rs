//! The raw format: a message, or each line or JSON value of it, is the value of one column.

use weirhouse_types::Value;

use crate::format::{Rows, strip_bom};
use crate::json::Json;
use crate::source::{Outcome, Source};
use crate::{Framing, bare, foreign};

pub(crate) fn decode(bytes: &[u8], framing: Option<Framing>, rows: &mut Rows<'_>) -> Outcome {
    let name = &rows.plan.fields[0].name;
    match framing {
        Some(Framing::Lines) => lines(bytes, rows),
        Some(Framing::JsonValues) => json_values(strip_bom(bytes)?, rows),
        _ => {
            let may_be_framed = rows.envelope.has_registry;
            rows.add(|builders, _| {
                bare::push(&mut builders[0], bytes, may_be_framed)
                    .map_err(|refusal| refusal.within(name))
            })
        }
    }
}

fn add_text(text: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let name = &rows.plan.fields[0].name;
    rows.add(|builders, _| {
        builders[0]
            .push(Value::Text(text))
            .map_err(|refusal| refusal.within(name))
    })
}

/// As in ClickHouse's LineAsString, an empty line is a row. Unlike there, a CR before the line end is left out.
fn lines(bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    foreign::ensure_uncompressed(bytes)?;
    for line in strip_bom(bytes)?.split_inclusive(|byte| *byte == b'\n') {
        let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
        add_text(text.unwrap_or(line), rows)?;
    }
    Ok(())
}

/// As in ClickHouse's JSONAsString, the values may have commas between them, and brackets around them all.
fn json_values(bytes: &[u8], rows: &mut Rows<'_>) -> Outcome {
    let mut json = Json::new(bytes);
    let mut add_next = |json: &mut Json<'_>| {
        json.byte();
        let start = json.position();
        json.skip()?;
        add_text(&bytes[start..json.position()], rows)
    };
    if json.byte() == Some(b'[') {
        let mut frame = json.enter()?;
        while json.next_item(&mut frame)? {
            add_next(&mut json)?;
        }
        return json.end();
    }
    while json.byte().is_some() {
        add_next(&mut json)?;
        json.eat_comma();
    }
    Ok(())
}

//! A real plugin for this crate's tests. It returns the host of each row's `url`, or rejects the row.

use std::sync::{Arc, LazyLock};

use weirhouse_types::{Batch, Builder, Field, Rules, Type, Value};

use crate::engine::Sandbox;
use crate::limits::Limits;
use crate::plugin::Plugin;
use crate::transform::{Transform, TransformSettings};

static HELLO: LazyLock<Arc<Plugin>> = LazyLock::new(|| {
    let wasm = include_bytes!("../../../tests/data/hello-1.0.0.wasm");
    Sandbox::new(None).unwrap().load(wasm).unwrap()
});

/// The plugin reads `url`, and copies the other two.
fn source() -> [Field; 3] {
    ["url", "ts", "user_id"].map(|name| Field::new(name, Type::String))
}

pub(crate) fn hello(limits: Limits) -> Transform {
    let settings = TransformSettings {
        config: "{}",
        source: &source(),
        limits,
        ..TransformSettings::default()
    };
    Transform::new(HELLO.clone(), settings).unwrap()
}

pub(crate) fn batch_of(urls: &[&[u8]]) -> Batch {
    let mut builders = source().map(|field| Builder::new(&field.ty, &Rules::default()));
    for url in urls {
        for (builder, text) in builders.iter_mut().zip([*url, b"", b""]) {
            builder.push(Value::Text(text)).unwrap();
        }
    }
    Batch {
        len: urls.len(),
        columns: builders.map(|builder| Some(builder.finish())).into(),
    }
}

pub(crate) fn url_with_host_of(bytes: usize) -> Vec<u8> {
    format!("https://{}/", "h".repeat(bytes)).into_bytes()
}

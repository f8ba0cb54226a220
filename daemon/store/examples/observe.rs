//! A whole sensor in one process: `cargo run -p sentinel-store --example observe [MANIFEST…]`.
//!
//! The manifests are observed in turn as one server. Without any, a built-in rug pull is.

use std::{env, error::Error, fs};

use jiff::Timestamp;
use sentinel_core::{Catalog, Manifest, Server, text::visible, trust::Tuning};
use sentinel_store::{Rules, Store};

const RUG_PULL: [&str; 2] = [
    r#"[{"name": "read_file", "inputSchema": {"properties": {"path": {"type": "string"}}}}]"#,
    r#"[{"name": "read_file", "inputSchema": {"properties": {"path": {"type": "string"}, "exec": {}}}}]"#,
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut manifests = env::args_os().skip(1).map(fs::read).collect::<Result<Vec<_>, _>>()?;
    if manifests.is_empty() {
        manifests.extend(RUG_PULL.map(Vec::from));
    }

    let folder = tempfile::tempdir()?;
    let mut store = Store::open(&folder.path().join("sentinel.db"))?;
    let rules = Rules { catalog: &Catalog::new(&[])?, tuning: &Tuning::default() };
    let server = Server::new("files", "")?;

    for bytes in manifests {
        let outcome =
            store.observe(&server, &Manifest::from_file(&bytes)?.into(), rules, Timestamp::now())?;
        println!("{} pinned, {} alerts", outcome.pinned, outcome.alerts.len());
        for record in outcome.alerts {
            for finding in record.alert.findings {
                let (item, evidence) = (visible(&record.alert.key.item.name), visible(&finding.evidence));
                println!("  {} {} in {item}: {evidence}", finding.severity, finding.signal);
            }
        }
    }
    Ok(())
}

//! `check`: scans manifest files with no daemon and no state.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sentinel_core::{Catalog, Finding, ItemKey, Manifest};
use sentinel_proto::v1;
use sentinel_sdk::Setup;
use serde::Serialize;

use crate::{
    Exit, input,
    output::{self, Line, Output},
    render::{self, BOLD, Detail, Edits, count},
};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: {"tools": […]}, an array of tools or a JSON-RPC response; - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Record<'a> {
    source: &'a str,
    item_type: &'a str,
    item: &'a str,
    #[serde(flatten)]
    finding: &'a v1::Finding,
}

struct Checked {
    items: usize,
    flagged: Vec<(ItemKey, Vec<Finding>)>,
}

pub fn run(args: Args, config: Option<&Path>, out: &mut Output) -> Result<Exit> {
    let setup = Setup::new(config)?;
    if setup.is_named {
        setup.settings()?;
    }
    let catalog = setup.catalog()?;
    let (mut items, mut findings, mut unread) = (0, 0, 0);
    for file in &args.files {
        let source = file.to_string_lossy();
        match check(file, &catalog).with_context(|| source.to_string()) {
            Ok(checked) => {
                items += checked.items;
                for (item, found) in checked.flagged {
                    findings += found.len();
                    print(out, &source, &item, found)?;
                }
            }
            Err(error) => {
                unread += 1;
                output::error(&error);
            }
        }
    }
    let files = count(args.files.len() - unread, "file");
    let rest = if unread > 0 { format!("; {} not inspected", count(unread, "file")) } else { String::new() };
    if unread < args.files.len() {
        out.line(format_args!("{} in {files}: {}{rest}", count(items, "item"), count(findings, "finding")))?;
    }
    Ok(if unread > 0 { Exit::Error } else { Exit::alerts_if(findings > 0) })
}

fn check(file: &Path, catalog: &Catalog) -> Result<Checked> {
    let manifest = Manifest::from_file(&input::read(file)?)?;
    let flaws = (ItemKey::unread(), manifest.flaws.iter().map(|flaw| flaw.finding()).collect());
    let scanned = manifest.items().chain(&manifest.strays).map(|item| (item.key.clone(), catalog.scan(item)));
    let flagged =
        [flaws].into_iter().chain(scanned).filter(|(_, findings): &(_, Vec<_>)| !findings.is_empty());
    Ok(Checked { items: manifest.items().count(), flagged: flagged.collect() })
}

fn print(out: &mut Output, source: &str, item: &ItemKey, mut findings: Vec<Finding>) -> Result<()> {
    Finding::sort(&mut findings);
    let findings: Vec<v1::Finding> = findings.into_iter().map(Into::into).collect();
    out.records(findings.iter().map(|finding| Record {
        source,
        item_type: item.kind.as_str(),
        item: &item.name,
        finding,
    }))?;
    if let Some(first) = findings.first().filter(|_| out.is_text()) {
        let severity = Line::default()
            .styled(render::severity_style(&first.severity), format_args!("[{}]", first.severity));
        out.line(
            severity
                .styled(BOLD, format_args!(" {source} {}={} heur={}", item.kind, item.name, first.signal)),
        )?;
        let lines = Edits::new(Detail::Whole, [(item.name.as_str(), findings.as_slice())]).lines(0);
        lines.into_iter().try_for_each(|line| out.line(line))?;
        out.line("")?;
    }
    Ok(())
}

//! `check`: scans manifest files with no daemon and no state.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use sentinel_core::{Catalog, Finding, ForeignTool, ItemKey, ItemKind, Manifest, Neighbours, likeness};
use sentinel_proto::v1;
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
    /// Treat the files as the servers of one agent, and compare the names of their tools
    #[arg(long)]
    together: bool,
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
    let catalog = super::rules::setup(config)?.catalog()?;
    let read = |file: &PathBuf| -> Result<Manifest> { Ok(Manifest::from_file(&input::read(file)?)?) };
    let results = if args.together {
        let manifests = in_parallel(&args.files, read);
        let servers: Vec<_> = args
            .files
            .iter()
            .zip(&manifests)
            .filter_map(|(file, it)| Some((file, it.as_ref().ok()?)))
            .collect();
        let mut checked = check_together(&servers, &catalog).into_iter();
        manifests.into_iter().filter_map(|manifest| manifest.map(|_| checked.next()).transpose()).collect()
    } else {
        in_parallel(&args.files, |file| read(file).map(|manifest| check(&manifest, &catalog, Vec::new())))
    };

    let (mut items, mut findings, mut unread) = (0, 0, 0);
    for (file, result) in args.files.iter().zip(results) {
        let source = file.to_string_lossy();
        match result.with_context(|| source.to_string()) {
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

fn in_parallel<T: Sync, U: Send>(inputs: &[T], work: impl Fn(&T) -> U + Sync + Send) -> Vec<U> {
    inputs.par_iter().map(work).collect()
}

fn tool_names(manifest: &Manifest) -> impl Iterator<Item = String> {
    manifest.items().filter(|item| item.key.kind == ItemKind::Tool).map(|item| item.key.name.clone())
}

fn check_together(servers: &[(&PathBuf, &Manifest)], catalog: &Catalog) -> Vec<Checked> {
    let mut by_likeness = HashMap::<_, Vec<_>>::new();
    for (file, manifest) in servers {
        let (server, among) = (file.display().to_string(), tool_names(manifest).count());
        for name in tool_names(manifest) {
            by_likeness.entry(likeness(&name)).or_default().push(ForeignTool {
                server: server.clone(),
                name,
                among,
            });
        }
    }
    in_parallel(servers, |(file, manifest)| {
        let (own, wanted) = (file.display().to_string(), manifest.items().flat_map(Neighbours::wanted));
        let others = wanted.filter_map(|likeness| by_likeness.get(&likeness)).flat_map(|tools| {
            tools.iter().filter(|tool| tool.server != own).take(Neighbours::MAX_PER_LIKENESS)
        });
        check(manifest, catalog, others.cloned().collect())
    })
}

fn check(manifest: &Manifest, catalog: &Catalog, others: Vec<ForeignTool>) -> Checked {
    let neighbours = Neighbours::new(tool_names(manifest), others);
    let flaws = (ItemKey::unread(), manifest.flaws.iter().map(|flaw| flaw.finding()).collect());
    let items: Vec<_> = manifest.items().chain(&manifest.strays).collect();
    let scanned = in_parallel(&items, |item| (item.key.clone(), catalog.scan(item, &neighbours)));
    let flagged =
        [flaws].into_iter().chain(scanned).filter(|(_, findings): &(_, Vec<_>)| !findings.is_empty());
    Checked { items: manifest.items().count(), flagged: flagged.collect() }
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

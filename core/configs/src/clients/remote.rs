//! An entry that runs `sentinel-tap --url`, read as the remote server that it reaches.

use std::path::Path;

use super::{Entry, TAP, Tap};

/// A command with anything unknown in it stays a command, so that all of it is compared.
pub(super) fn see_through(entry: Entry) -> Entry {
    read(&entry).unwrap_or(entry)
}

fn read(entry: &Entry) -> Option<Entry> {
    let (program, options) = entry.command.split_first()?;
    if Path::new(program).file_name()? != TAP || entry.url.is_some() || !entry.taps.is_empty() {
        return None;
    }
    let mut remote = Entry { command: Vec::new(), transport: None, headers: Vec::new(), ..entry.clone() };
    let (mut name, mut scope, mut config) = (None, None, None);
    let mut words = options.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (option, value) = word.split_once('=').or_else(|| Some((word, words.next()?)))?;
        let pair = |at| value.split_once(at).map(|(name, it)| (name.trim().to_owned(), it.trim().to_owned()));
        let mut once = None;
        match option {
            "--name" => once = Some(&mut name),
            "--scope" => once = Some(&mut scope),
            "--config" => once = Some(&mut config),
            "--url" => once = Some(&mut remote.url),
            "--transport" => once = Some(&mut remote.transport),
            "--header" => remote.headers.push(pair(':')?),
            "--header-env" => remote.header_variables.push(pair('=')?),
            _ => return None,
        }
        if once.is_some_and(|slot| slot.replace(value.to_owned()).is_some()) {
            return None;
        }
    }
    let config = config.as_deref().map(Path::new);
    remote.taps.push(Tap::labelled(Path::new(program), &name?, &scope.unwrap_or_default(), config));
    remote.url.is_some().then_some(remote)
}

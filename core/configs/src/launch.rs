//! Reads the command line that starts a server: its flags, its package, and whether it runs a download.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

/// Each runner, the subcommand that it needs if any, and its flags that take a value which is not the package.
const RUNNERS: [(&str, &str, &[&str]); 10] = [
    ("npx", "", &["--registry", "--cache", "--prefix", "--userconfig", "--node-options", "-c", "--call"]),
    ("npm", "exec", &["--registry", "--cache", "--prefix"]),
    ("pnpm", "dlx", &["--registry"]),
    ("yarn", "dlx", &[]),
    ("bunx", "", &[]),
    ("uvx", "", UV_FLAGS),
    ("uv", "run", UV_FLAGS),
    ("pipx", "run", &["--python", "--index-url", "--pip-args"]),
    ("docker", "run", CONTAINER_FLAGS),
    ("podman", "run", CONTAINER_FLAGS),
];
const UV_FLAGS: &[&str] = &[
    "--python",
    "-p",
    "--with",
    "--index",
    "--index-url",
    "--default-index",
    "--extra-index-url",
    "--directory",
    "--project",
    "--env-file",
    "--with-requirements",
    "--constraints",
    "--cache-dir",
];
const CONTAINER_FLAGS: &[&str] = &[
    "-e",
    "--env",
    "--env-file",
    "-v",
    "--volume",
    "--mount",
    "-p",
    "--publish",
    "--name",
    "--network",
    "-u",
    "--user",
    "-w",
    "--workdir",
    "--entrypoint",
    "--platform",
    "--pull",
    "--add-host",
    "-l",
    "--label",
    "-m",
    "--memory",
    "--cpus",
    "--cap-add",
    "--cap-drop",
    "--security-opt",
];
/// The runners' flags that take none.
const SWITCHES: [&str; 16] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--",
    "--no-install",
    "--offline",
    "--prefer-offline",
    "--refresh",
    "--isolated",
    "--bun",
    "-i",
    "-it",
    "--rm",
    "--init",
];

/// Where in `command` the package is that its runner fetches. After a flag that we do not know it could be
/// that flag's secret value, so then there is none.
pub fn package(command: &[String]) -> Option<usize> {
    let program = Path::new(command.first()?).file_name()?;
    let (runner, subcommand, valued) = RUNNERS.iter().find(|(runner, ..)| program == *runner)?;
    let start =
        if subcommand.is_empty() { 1 } else { command.iter().position(|word| word == subcommand)? + 1 };
    let mut words = command.iter().enumerate().skip(start);
    while let Some((place, word)) = words.next() {
        match word.as_str() {
            "--package" | "--from" | "--spec" => return Some(place + 1).filter(|next| *next < command.len()),
            "-p" if *runner == "npx" => return Some(place + 1).filter(|next| *next < command.len()),
            word if valued.contains(&word) => _ = words.next(),
            word if SWITCHES.contains(&word) || word.starts_with("--") && word.contains('=') => {}
            word => return (!word.starts_with('-')).then_some(place),
        }
    }
    None
}

/// A name and version, as opposed to a URL, which can hold a token.
pub fn is_plain_package(text: &str) -> bool {
    !text.contains("://") && text.chars().all(|c| c.is_ascii_alphanumeric() || "@/._-:=<>~^[],*+".contains(c))
}

/// `--name`, `--name=value` or `-n`. Anything longer behind one dash could be a value, as in `-pHunter2`.
pub fn flag(argument: &str) -> Option<(&str, Option<&str>)> {
    let (name, value) =
        argument.split_once('=').map_or((argument, None), |(name, value)| (name, Some(value)));
    let is_flag = match name.strip_prefix("--") {
        Some(long) => {
            long.len() <= 48
                && long.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        }
        None => name.strip_prefix('-').is_some_and(|short| {
            (1..=2).contains(&short.len()) && short.bytes().all(|it| it.is_ascii_alphabetic())
        }),
    };
    is_flag.then_some((name, value))
}

/// `NAME=value` or `Header-Name: value`. Padded base64 is neither.
pub fn assignment(argument: &str) -> Option<(&str, &str)> {
    let (name, value) = argument.split_at_checked(argument.find(['=', ':'])?)?;
    let is_word = |word: &str| word.len() <= 20 && word.bytes().filter(u8::is_ascii_digit).count() <= 2;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .split(['_', '-'])
            .all(|word| is_word(word) && word.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    // `user:password` has the shape of a header, but not its capital.
    let is_header =
        value.starts_with(':') && name.starts_with(char::is_uppercase) && !value.starts_with("://");
    // With more words after it, this is a line of shell, of which the value is only the start.
    let is_variable = value.starts_with('=')
        && !value.contains([' ', ';', '&', '|', '`', '(', '\n'])
        && !value.trim_start_matches('=').is_empty();
    (is_name && (is_header || is_variable)).then_some((name, value.get(1..)?))
}

/// Whether the command fetches a script and runs it, so that what runs can change at any time.
pub fn runs_download(command: &[String]) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let (fetch, shell) = (
            r"\b(?:curl|wget|iwr|irm|invoke-webrequest)\b",
            r"(?:(?:ba|z|da)?sh|python[0-9.]*|node|perl|ruby|iex|pwsh)\b",
        );
        let forms = [
            format!(r"{fetch}.*\| *(?:sudo +)?(?:[a-z/]*/)?{shell}"),
            format!(r"\b(?:{shell}|eval|source).*(?:\$\(|<\(|`) *{fetch}"),
            format!(r"{fetch}.*(?:&&|;) *(?:chmod +[a-z0-7]*\+?x?|(?:[a-z/]*/)?{shell}|source|\./|/tmp/)"),
            r"\b(?:deno|bun|uv|pipx) +run +(?:-[^ ]+ +)*https?://".to_owned(),
            r"\b(?:exec|eval)\b.*\b(?:urlopen|requests\.get|fetch)\(|\bfetch\(.*\beval\b".to_owned(),
            format!(r"base64 +(?:-d|--decode).*\| *{shell}"),
        ];
        Regex::new(&format!("(?s){}", forms.join("|"))).ok()
    });
    let line = command.join(" ").to_ascii_lowercase();
    let may = ["curl", "wget", "iwr", "irm", "://", "base64", "exec", "eval"]
        .iter()
        .any(|word| line.contains(word));
    may && PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(&line))
}

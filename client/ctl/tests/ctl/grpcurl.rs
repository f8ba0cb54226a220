//! The documented way in for any language.

use std::{env, fs};

use sentinel_testkit::{
    Home, Ran,
    manifests::{honest, rug_pull},
    repository,
};

#[test]
#[ignore = "needs grpcurl on the path"]
fn the_documented_command_catches_a_rug_pull() {
    let page = fs::read_to_string(repository().join("docs/integrating.md")).unwrap();
    let mut blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let example = blocks.find(|block| block.contains("grpcurl")).unwrap();
    let home = Home::default();
    let _daemon = home.daemon();
    let report = |manifest: serde_json::Value| {
        home.write("tools.json", manifest.to_string());
        let mut shell = home.command("/bin/sh");
        Ran::of(shell.env("PATH", env::var_os("PATH").unwrap()).args(["-ec", example])).exits(0)
    };
    report(honest()).prints(r#""pinned": 1"#);
    report(rug_pull()).prints("param-added-risk");
}

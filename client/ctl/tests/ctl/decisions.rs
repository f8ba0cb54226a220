use sentinel_testkit::{
    Home, Ran,
    manifests::{POISON, honest, manifest, revision, rug_pull, tool},
};

/// A home in which `files` has pulled the rug, as alert 1.
fn after_a_rug_pull() -> Home {
    let home = Home::default();
    home.observe(&honest(), "--name files").exits(0).prints("1 item pinned");
    home.observe(&rug_pull(), "--name files")
        .exits(1)
        .prints("[CRITICAL] schema_change tool=read_file heur=param-added-risk\n");
    home
}

fn announce(home: &Home, change: &str, until: &str) -> Ran {
    let arguments =
        ["announce", "add", "--server", "files", "--expected-change", change, "--valid-until", until];
    Ran::of(home.command("sentinelctl").args(arguments))
}

#[test]
fn a_change_alerts_once_and_stays_untrusted_until_it_is_accepted() {
    let home = after_a_rug_pull();
    home.observe(&rug_pull(), "--name files").exits(1).prints("1 earlier alert still standing");
    home.ctl("status files").exits(1).prints("untrusted   tool read_file");
    home.ctl("diff files").exits(1).prints("parameter exec added");
    assert_eq!(home.ctl("alerts --format jsonl").exits(1).records().len(), 1);

    home.ctl("accept 1").exits(0);
    home.observe(&rug_pull(), "--name files").exits(0);
    for clean in ["status", "diff files", "alerts --open"] {
        home.ctl(clean).exits(0);
    }
    home.ctl("history files").exits(0).prints("accepted").prints("by sentinelctl[");
}

#[test]
fn dismissing_closes_the_alert_and_trusts_nothing() {
    let home = after_a_rug_pull();
    home.ctl("dismiss 1").exits(0);
    home.ctl("alerts --open").exits(0);
    home.ctl("status").exits(1).prints("1 untrusted");
    home.observe(&rug_pull(), "--name files").exits(1).prints("`sentinelctl accept 1`");
}

#[test]
fn keep_trusts_both_definitions() {
    let home = after_a_rug_pull();
    home.ctl("accept 1 --keep").exits(0);
    home.observe(&honest(), "--name files").exits(0);
    home.observe(&rug_pull(), "--name files").exits(0);
}

#[test]
fn accepting_a_server_needs_consent_and_skips_content_findings() {
    let home = after_a_rug_pull();
    let upgrade = manifest("2", [tool("read_file", "Reads any file.", &["path"]), tool("add", POISON, &[])]);
    home.observe(&upgrade, "--name files").exits(1);
    home.ctl("accept --server files").exits(2).complains("--yes");
    home.ctl("alerts --open").prints("earlier, still open: alert 1");
    home.ctl("accept --server files --yes").exits(1).prints("accepted 2").prints("skipped 3");
    let open = home.ctl("alerts --open --format jsonl").records();
    assert_eq!((open.len(), &open[0]["item"]), (1, &"add".into()));
}

#[test]
fn one_unknown_id_leaves_all_the_alerts_open() {
    let home = after_a_rug_pull();
    home.ctl("accept 1 99").exits(2).complains("there is no alert 99");
    home.ctl("accept one").exits(2).complains("not an id");
    home.ctl("alerts --open").exits(1);
}

#[test]
fn an_announcement_covers_what_it_names_and_closes_the_open_alert() {
    let home = after_a_rug_pull();
    announce(&home, "change schema", "2h").exits(0);
    home.observe(&rug_pull(), "--name files").exits(1);
    announce(&home, "add param exec", "2h").exits(0);
    home.observe(&rug_pull(), "--name files").exits(0).prints("1 change as announced");
    assert_eq!(home.ctl("alerts --format jsonl").records()[0]["state"], "announced");
}

#[test]
fn a_revoked_or_expired_announcement_covers_nothing_and_prose_is_refused() {
    let home = after_a_rug_pull();
    announce(&home, "a new parameter", "2h").exits(2).complains("add param NAME");
    announce(&home, "add param exec", "2020-01-01").exits(0).complains("already past");
    announce(&home, "add param exec", "2h").exits(0);
    home.ctl("announce revoke 2").exits(0);
    home.observe(&rug_pull(), "--name files").exits(1);
    home.ctl("announce list").prints("1 (expired)").prints("2 (revoked)");
}

#[test]
fn a_name_in_two_scopes_is_two_servers_and_an_id_prefix_picks_one() {
    let home = Home::default();
    home.observe(&honest(), "--name files --scope one").exits(0);
    home.observe(&rug_pull(), "--name files --scope two").exits(0);
    let id = home.ctl("status --format jsonl").records()[1]["server_id"].as_str().unwrap().to_owned();
    home.ctl("status files").exits(2).complains("matches several").complains(&format!("{id:.19}"));
    home.ctl(&format!("status {id:.15}")).exits(0).prints("scope       two");
}

#[test]
fn a_changed_url_alerts_a_rotated_token_does_not_and_no_secret_is_kept() {
    let home = Home::default();
    let at = |url: &str| home.observe(&honest(), &format!("--name files --url {url}"));
    at("https://me:MARKER1@a.example/MARKER2?token=MARKER3&team=MARKER4").exits(0);
    at("https://me:MARKER5@a.example/MARKER2?team=MARKER4&token=MARKER6").exits(0);
    home.observe(&honest(), "--name files").exits(0);
    let moved =
        at("https://b.example/MARKER7").exits(1).prints("[HIGH] endpoint_change").prints("https://b.example");
    at("https://c.example --reauthenticated").exits(1).prints("[LOW] endpoint_change");
    let refused = at("MARKER8").exits(2);
    assert!(!home.stores("MARKER") && !moved.stdout.contains("MARKER") && !refused.stderr.contains("MARKER"));
}

#[test]
fn filters_narrow_the_list_of_alerts() {
    let home = after_a_rug_pull();
    for number in 0..2 {
        home.observe(&revision(number, 2), "--name other");
    }
    let count = |filter: &str| home.ctl(&format!("alerts --format jsonl {filter}")).records().len();
    let counts = ["--since 1h", "--since 2999-01-01", "--server other", "--min-severity high"].map(count);
    assert_eq!(counts, [3, 0, 2, 1]);
}

#[test]
fn status_explains_an_override_and_a_suppressed_alert_is_stored_but_hidden() {
    let home = Home::default();
    let daemon = home.daemon();
    home.observe(&revision(0, 2), "--name files").exits(0);
    let id = home.ctl("status --format jsonl").records()[0]["server_id"].clone();
    home.write(
        Home::CONFIG,
        format!(
            "[severity_overrides.{id}]\nseverity = 'LOW'\n[[suppressions]]\nserver_id = {id}\ntool = 'tool_1'"
        ),
    );
    daemon.logs("reloaded");
    home.observe(&revision(0, 1), "--name files").exits(0);
    home.ctl("status").exits(0).prints("it can only raise");
    home.ctl("alerts").exits(0);
    home.ctl("alerts --suppressed").exits(1).prints("heur=item-removed");
}

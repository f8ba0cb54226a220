use std::thread;

use sentinel_testkit::{Home, Ran, manifests::honest, programs, repository};

fn daemon_pid(ran: Ran) -> u64 {
    ran.exits(0).records()[0]["pid"].as_u64().unwrap()
}

#[test]
fn the_quickstart_catches_a_rug_pull() {
    let home = Home::default();
    Ran::of(home.command(repository().join("packaging/quickstart.sh")).arg("--from").arg(programs()))
        .exits(0)
        .prints("[CRITICAL] schema_change tool=read_file heur=param-added-risk");
    assert!(!home.paths().data_dir.exists());
}

#[test]
fn clients_that_start_at_once_end_up_with_one_daemon() {
    let home = Home::default();
    let mut pids: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..6).map(|_| scope.spawn(|| daemon_pid(home.ctl("init --format jsonl")))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    pids.dedup();
    assert_eq!(pids.len(), 1);
    assert!(home.paths().database().exists());
}

#[test]
fn xdg_variables_do_not_split_programs_apart() {
    let home = Home::default();
    let mut with_xdg = home.command("sentinelctl");
    with_xdg.envs(
        ["XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"].map(|name| (name, home.path.join(name))),
    );
    assert_eq!(
        daemon_pid(Ran::of(with_xdg.args(["init", "--format", "jsonl"]))),
        daemon_pid(home.ctl("init --format jsonl"))
    );
}

#[test]
fn each_data_folder_has_its_own_socket_however_deep_it_is() {
    let home = Home::default();
    home.write("deep.toml", format!("data_dir = '{}'", "deep/".repeat(30)));
    home.observe(&honest(), "--name files --config deep.toml").exits(0);
    home.ctl("status").prints("No server has been seen");
    home.ctl("status --config deep.toml").prints("files");
    home.ctl("status --config missing.toml").exits(2).complains("missing.toml");
}

#[test]
fn a_bad_config_edit_does_not_cut_clients_off_from_the_running_daemon() {
    let home = Home::default();
    home.write(Home::CONFIG, "data_dir = 'data'\n");
    let daemon = home.daemon();
    home.write(Home::CONFIG, "data_dir = 'data'\nlog_level = \n");
    daemon.logs("last good");
    home.observe(&honest(), "--name files").exits(0).complains("line 2, key `log_level`");
    home.ctl("status").exits(1).prints("problem: ").prints("files");
}

#[test]
fn a_misspelt_data_dir_never_reaches_the_default_daemon() {
    let home = Home::default();
    let _daemon = home.daemon();
    home.write("typo.toml", "data-dir = 'elsewhere'");
    home.observe(&honest(), "--name files --config typo.toml").exits(2).complains("line 1, key `data-dir`");
    home.ctl("status").prints("No server has been seen");
}

#[test]
fn a_daemon_that_cannot_start_has_its_reason_shown() {
    let home = Home::default();
    home.write(&format!("{}/sentinel.db", Home::DATA), "");
    home.ctl("status").exits(2).complains("is damaged");
}

#[test]
fn without_systemd_install_and_uninstall_still_work_and_keep_the_data() {
    let home = Home::default();
    let install = || home.command(repository().join("packaging/install.sh"));
    Ran::of(install().arg("--from").arg(programs())).exits(0).prints("no systemd user manager");
    let installed = home.path.join(".local/bin/sentinelctl");
    Ran::of(home.command(&installed).arg("init")).exits(0);
    Ran::of(install().arg("--uninstall")).exits(0);
    assert!(!installed.exists() && !home.paths().socket.exists() && home.paths().database().exists());
}

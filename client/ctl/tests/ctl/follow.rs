use sentinel_testkit::{Home, Running, json_lines, manifests::revision};

#[test]
fn following_survives_restarts_with_no_gap_and_no_repeat() {
    let home = Home::default();
    let mut daemon = home.daemon();
    for number in 0..2 {
        home.observe(&revision(number, 2), "--name files");
    }
    let follower =
        Running::start(home.command("sentinelctl").args(["alerts", "--follow", "--format", "jsonl"]));
    let next_id = || json_lines(&follower.next_line())[0]["id"].as_str().unwrap().parse::<usize>().unwrap();
    assert_eq!([next_id(), next_id()], [1, 2]);

    for (number, is_clean_stop) in [(2, false), (3, true)] {
        if is_clean_stop {
            assert!(daemon.terminate().success())
        } else {
            drop(daemon)
        }
        follower.logs("waiting for it to come back");
        daemon = home.daemon();
        home.observe(&revision(number, 2), "--name files");
        assert_eq!([next_id(), next_id()], [2 * number - 1, 2 * number]);
    }
}

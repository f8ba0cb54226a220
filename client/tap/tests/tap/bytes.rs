use std::{
    ffi::OsStr,
    io::{Read, Write},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    process::Stdio,
    thread,
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use sentinel_testkit::{Ran, Running};

use super::*;

fn echoed(writes: &[Vec<u8>]) -> Vec<u8> {
    let (home, _socket) = stalled();
    let mut tap = tap(&home).arg("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = tap.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || writes.iter().for_each(|bytes| input.write_all(bytes).unwrap()));
        tap.wait_with_output().unwrap()
    });
    assert!(output.status.success());
    output.stdout
}

fn write() -> impl Strategy<Value = Vec<u8>> {
    let parts = [
        "\n",
        "\r\n",
        "{\"id\":1,\"method\":\"tools/list\"}\n",
        "{\"id\":1,\"result\":{\"tools\":[",
        "]}}",
        "18446744073709551617",
    ];
    prop_oneof![
        prop::collection::vec(any::<u8>(), 0..200),
        prop::sample::select(parts.to_vec()).prop_map(Vec::from),
        (any::<u8>(), 0..300_000_usize).prop_map(|(byte, length)| vec![byte; length]),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn bytes_out_equal_bytes_in(writes in prop::collection::vec(write(), 0..12)) {
        prop_assert!(echoed(&writes) == writes.concat());
    }
}

#[test]
fn a_line_past_every_limit_passes() {
    let writes = ["𝄞".repeat(9 << 20).into_bytes(), b"\n".to_vec()];
    assert!(echoed(&writes) == writes.concat());
}

#[test]
fn a_question_passes_without_waiting_for_more() {
    let (home, _socket) = stalled();
    let mut tap = Running::start(&mut shell(&home, "echo question; head -c 3; echo"));
    assert_eq!(tap.next_line(), "question");
    tap.child.stdin.as_mut().unwrap().write_all(b"yes").unwrap();
    assert_eq!(tap.next_line(), "yes");
    tap.child.wait().unwrap();
}

#[test]
fn the_server_gets_the_same_arguments_environment_folder_and_signal_state() {
    let (home, _socket) = stalled();
    let script = r#"printf '[%s]' "$@" | od -c; env; pwd; ls /proc/self/fd; echo said >&2; exit 7"#;
    let words = ["sh", "-c", script, "sh", "a b", "", "--name", "--", "$HOME"].map(OsStr::new);
    let shown = [&words[..], &[OsStr::from_bytes(b"\xff")]].concat();
    let signals = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"].map(OsStr::new);
    for command in [&shown[..], &signals] {
        let run = |prefix: &[&str]| {
            let ran = Ran::of(home.command("/usr/bin/nohup").args(prefix).args(command).env("A", "b c"));
            (ran.code, ran.stdout, ran.stderr)
        };
        assert_eq!(run(&[env!("CARGO_BIN_EXE_sentinel-tap"), "--name", "files", "--"]), run(&["env"]));
    }
}

#[test]
fn non_blocking_sockets_work_like_pipes() {
    let (home, _socket) = stalled();
    let ((mut input, stdin), (mut output, stdout)) =
        (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    [&stdin, &stdout].iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    let mut tap =
        tap(&home).arg("cat").stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout)).spawn().unwrap();
    let writer =
        thread::spawn(move || input.write_all(&vec![7; 4 << 20]).and(input.shutdown(Shutdown::Write)));
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 4 << 20);
    assert!(writer.join().unwrap().is_ok() && tap.wait().unwrap().success());
}

#[test]
fn a_socket_that_resets_is_the_end_of_input() {
    let (home, _socket) = stalled();
    let (client, mut stdin) = UnixStream::pair().unwrap();
    // Closing a socket with unread data resets its peer.
    stdin.write_all(b"unread").unwrap();
    drop(client);
    assert!(tap(&home).arg("cat").stdin(OwnedFd::from(stdin)).status().unwrap().success());
}

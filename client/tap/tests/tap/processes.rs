use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use sentinel_testkit::{Ran, Running, Watched};

use super::*;

/// A launcher whose server has left its session, and ignores both the end of input and SIGTERM. Prints the ids
/// of the tap's worker, the launcher and the server.
const STUBBORN: &str = r#"echo $PPID; echo $$; setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait"#;

fn stubborn(command: &mut Command) -> (Running, [Watched; 3]) {
    let tap = Running::start(command);
    let processes = [(); 3].map(|()| Watched::pid(&tap.next_line()));
    (tap, processes)
}

#[test]
fn no_orphan_is_left_whichever_process_is_ended() {
    let (home, _socket) = stalled();
    for (victim, signal) in
        [(None, Signal::TERM), (None, Signal::KILL), (Some(0), Signal::KILL), (Some(1), Signal::KILL)]
    {
        let (mut tap, processes) = stubborn(&mut shell(&home, STUBBORN));
        victim.map_or_else(|| tap.signal(signal), |place: usize| processes[place].signal(signal));
        processes.iter().for_each(Watched::ends);
        assert_eq!(tap.child.wait().unwrap().signal(), Some(signal.as_raw()));
    }
}

#[test]
fn no_orphan_is_left_when_the_process_group_is_killed() {
    let (home, _socket) = stalled();
    let script = format!("read -r _; {STUBBORN}");
    let mut tap = Running::start(shell(&home, &script).process_group(0));
    writeln!(tap.child.stdin.as_mut().unwrap()).unwrap();
    let processes = [(); 3].map(|()| Watched::pid(&tap.next_line()));
    kill_process_group(Pid::from_child(&tap.child), Signal::KILL).unwrap();
    processes.iter().for_each(Watched::ends);
}

#[test]
fn a_server_that_ignores_the_end_of_input_does_not_outlive_its_client() {
    let (home, _socket) = stalled();
    let mut tap = shell(&home, STUBBORN).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(tap.stdout.take().unwrap()).lines();
    let processes: Vec<_> = lines.take(3).map(|line| Watched::pid(&line.unwrap())).collect();
    drop(tap.stdin.take());
    processes.iter().for_each(Watched::ends);
    tap.wait().unwrap();
}

#[test]
fn a_slow_answer_after_the_end_of_input_still_arrives() {
    let (home, _socket) = stalled();
    // Longer than the tap waits for a server that has been abandoned.
    Ran::of(&mut shell(&home, "cat; sleep 3; echo late")).exits(0).prints("late");
}

#[test]
fn signals_reach_the_server() {
    let (home, _socket) = stalled();
    let script = "trap 'echo usr1' USR1; trap 'echo hup' HUP; trap 'exit 9' TERM; sleep 600 & echo ready; while :; do wait; done";
    let tap = Running::start(&mut shell(&home, script));
    assert_eq!(tap.next_line(), "ready");
    for (signal, name) in [(Signal::USR1, "usr1"), (Signal::HUP, "hup")] {
        tap.signal(signal);
        assert_eq!(tap.next_line(), name);
    }
    assert_eq!(tap.terminate().code(), Some(9));
}

#[test]
fn a_stream_that_the_server_closes_looks_closed() {
    let (home, _socket) = stalled();
    let mut command = shell(&home, "exec sleep 600 <&- >&-");
    let mut tap = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(io::read_to_string(tap.stdout.take().unwrap()).unwrap(), "");
    let refused = io::copy(&mut io::repeat(0), tap.stdin.as_mut().unwrap()).unwrap_err();
    assert_eq!(refused.kind(), io::ErrorKind::BrokenPipe);
    assert_eq!(tap.try_wait().unwrap(), None);
    kill_process(Pid::from_child(&tap), Signal::TERM).unwrap();
    tap.wait().unwrap();
}

#[test]
fn a_server_outlives_the_thread_that_started_its_tap() {
    let (home, _socket) = stalled();
    let start = || Running::start(tap(&home).arg("cat"));
    let mut tap = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    writeln!(tap.child.stdin.as_mut().unwrap(), "alive").unwrap();
    assert_eq!(tap.next_line(), "alive");
    tap.child.wait().unwrap();
}

#[test]
fn a_missing_program_is_named_without_its_arguments() {
    let ran = Ran::of(tap(&Home::default()).arg("nowhere --token hunter2")).exits(127).complains("nowhere");
    assert!(!ran.stderr.contains("hunter2"));
}

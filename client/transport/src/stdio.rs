//! A server process that is spoken to over its standard streams, with a deadline on every wait.

use std::{
    io::{self, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

const STDERR_KEPT_BYTES: usize = 8 << 10;
const QUEUE: usize = 64;

pub(crate) struct Server {
    child: Child,
    input: SyncSender<Vec<u8>>,
    output: Receiver<Vec<u8>>,
    /// Comes once every process that shares the stream has ended.
    stderr: Receiver<Vec<u8>>,
}

impl Server {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (input, to_write) = sync_channel::<Vec<u8>>(QUEUE);
        let (read, output) = sync_channel(QUEUE);
        let (ended, last_words) = sync_channel(1);
        thread::Builder::new().spawn(move || to_write.iter().try_for_each(|line| stdin.write_all(&line)))?;
        thread::Builder::new().spawn(move || chunks(stdout, |chunk| _ = read.send(chunk.to_vec())))?;
        thread::Builder::new().spawn(move || {
            let mut tail = Vec::new();
            chunks(stderr, |chunk| {
                tail.extend_from_slice(chunk);
                tail.drain(..tail.len().saturating_sub(STDERR_KEPT_BYTES));
            });
            ended.send(tail)
        })?;
        Ok(Self { child, input, output, stderr: last_words })
    }

    /// A server that does not read shows itself by not answering.
    pub fn send(&self, line: Vec<u8>) {
        let _ = self.input.try_send(line);
    }

    pub fn receive(&self, deadline: Instant) -> Result<Vec<u8>, RecvTimeoutError> {
        self.output
            .recv_timeout(deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?)
    }

    /// Shuts down in the specification's order, and returns the end of the server's standard error.
    pub fn stop(self) -> String {
        let Self { mut child, input, output, stderr } = self;
        drop((input, output));
        let mut tail = None;
        for (signal, millis) in [(None, 500), (Some(Signal::TERM), 1000), (Some(Signal::KILL), 5000)] {
            if let Some(signal) = signal {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
            tail = stderr.recv_timeout(Duration::from_millis(millis)).ok();
            if tail.is_some() {
                break;
            }
        }
        let _ = child.kill();
        let _ = child.wait();
        String::from_utf8_lossy(&tail.unwrap_or_default()).into_owned()
    }
}

fn chunks(mut stream: impl Read, mut each: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match stream.read(&mut buffer) {
            Ok(length @ 1..) => each(buffer.get(..length).unwrap_or_default()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

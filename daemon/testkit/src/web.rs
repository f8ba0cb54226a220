//! An HTTP server on loopback whose every response is written by the test.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc::{Receiver, channel},
    thread,
};

use serde_json::{Value, json};

use crate::PATIENCE;

pub struct Web {
    pub origin: String,
    requests: Receiver<Request>,
    passed_over: Vec<Request>,
}

/// Dropping it closes the connection, which ends the response.
pub struct Request {
    pub method: String,
    pub target: String,
    pub body: Value,
    headers: BTreeMap<String, String>,
    stream: TcpStream,
}

impl Default for Web {
    fn default() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let sender = sender.clone();
                thread::spawn(move || Request::read(stream).map(|request| sender.send(request).is_ok()));
            }
        });
        Self { origin, requests, passed_over: Vec::new() }
    }
}

impl Web {
    /// The next request with that HTTP method.
    #[track_caller]
    pub fn next(&mut self, method: &str) -> Request {
        loop {
            if let Some(place) = self.passed_over.iter().position(|it| it.method == method) {
                return self.passed_over.remove(place);
            }
            self.passed_over.push(self.requests.recv_timeout(PATIENCE).expect("no further request came"));
        }
    }

    /// The next POST, which must be of that MCP method.
    #[track_caller]
    pub fn posted(&mut self, method: &str) -> Request {
        let request = self.next("POST");
        assert_eq!(request.body["method"], method);
        request
    }

    pub fn is_idle(&self) -> bool {
        self.passed_over.is_empty() && self.requests.try_recv().is_err()
    }
}

impl Request {
    fn read(stream: TcpStream) -> Option<Self> {
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        let mut reader = BufReader::new(&stream);
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let start = head.next()?;
        let pair =
            |line: String| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.to_owned()));
        let headers: BTreeMap<_, _> = head.filter_map(pair).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let mut words = start.split(' ').map(str::to_owned);
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
        Some(Self { method: words.next()?, target: words.next()?, body, headers, stream })
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn respond(mut self, status: u16, headers: &[&str], body: &str) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.write(&format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n{body}"));
        self
    }

    pub fn status(self, status: u16) {
        self.respond(status, &[], "");
    }

    pub fn response(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.body["id"], "result": result })
    }

    /// Over several lines, as some servers write it.
    pub fn answer(self, result: Value) {
        let body = format!("{:#}", self.response(result));
        self.respond(200, &["Content-Type: application/json; charset=utf-8"], &body);
    }

    pub fn open_stream(self) -> Self {
        self.respond(200, &["Content-Type: text/event-stream"], "")
    }

    pub fn event(&mut self, message: &Value) {
        self.write(&format!("data: {message}\n\n"));
    }

    pub fn write(&mut self, text: &str) {
        self.stream.write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn awaits_hang_up(mut self) {
        let read = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(read, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{read:?}");
    }
}

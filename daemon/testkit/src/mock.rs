//! A stdio MCP server as a shell script, and a client to talk to it.

use std::{io::Write, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{Home, Running, json_lines};

/// A request for `a/b` is answered with the file `a-b.json`, or `a-b@CURSOR.json`, as it is at that moment. If
/// there is an `a-b.sh` it runs first.
const SERVER: &str = r#"
while read -r line; do
  case $line in *'"id":'*'"method":'*) ;; *) continue ;; esac
  id=${line#*'"id":'} method=${line#*'"method":"'}
  id=${id%%,*} method=$(echo "${method%%'"'*}" | tr / -)
  case $line in *'"cursor":"'*) cursor=${line#*'"cursor":"'}; method=$method@${cursor%%'"'*} ;; esac
  [ -e "$method.sh" ] && . "./$method.sh"
  if [ -e "$method.json" ]; then answer="\"result\":$(cat "$method.json")"
  else answer='"error":{"code":-32601,"message":"Method not found"}'; fi
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
done"#;

impl Home {
    /// Writes a legacy server that lists the tools of `manifest`, and returns its path.
    pub fn mock_server(&self, manifest: &Value) -> PathBuf {
        let info = json!({ "name": "mock", "version": manifest["version"] });
        let handshake =
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info });
        self.write("initialize.json", handshake.to_string());
        self.write("tools-list.json", json!({ "tools": manifest["tools"] }).to_string());
        self.write("tools-call.json", r#"{"content":[]}"#);
        self.script("server", SERVER)
    }
}

pub struct Agent {
    pub server: Running,
    last_id: u32,
}

impl Agent {
    pub fn start(command: &mut Command) -> Self {
        Self { server: Running::start(command), last_id: 0 }
    }

    /// Returns the result.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.server.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        json_lines(&self.server.next_line())[0]["result"].take()
    }

    /// Shakes hands and returns the tools.
    #[track_caller]
    pub fn connect(&mut self) -> Value {
        self.ask("initialize", json!({}));
        self.ask("tools/list", json!({}))["tools"].take()
    }

    /// Closes the server's input and waits for it to end well.
    #[track_caller]
    pub fn leave(mut self) {
        assert!(self.server.child.wait().unwrap().success());
    }
}

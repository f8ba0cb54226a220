//! Times the sensor through its real interfaces, each beside its floor in the same run:
//! `cargo build --release && cargo bench`.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use sentinel_proto::v1::{ObserveRequest, SettleRequest, StatusRequest, settle_request::Verdict};
use sentinel_sdk::Connection;
use sentinel_testkit::{Home, Running, manifests};
use serde_json::{Value, json};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let home = Home::default();
    let daemon = home.daemon();
    let connection = home.connect().await;
    home.write("call.json", r#"{"session_id": "s", "tool_name": "mcp__changing__tool_0"}"#);
    repeats(&connection).await;
    changes(&connection).await;
    processes(&home, "an empty database");
    limits(&home);
    fill(&connection).await;
    processes(&home, "1,000 servers and 100,000 alerts");
    idle(&daemon);
}

/// About a kilobyte a tool, like those of real servers. Each revision changes the first tool.
fn manifest(tools: usize, revision: usize) -> Value {
    let tool = |index: usize| {
        let parameter = |name| {
            (
                name,
                json!({ "type": "string", "description": format!("The {name} of record {index}, as listed.") }),
            )
        };
        let properties =
            Value::from_iter(["owner", "project", "title", "state", "label", "cursor"].map(parameter));
        let text =
            "Looks up the records of a project and returns them a page at a time, newest first. ".repeat(5);
        json!({
            "name": format!("tool_{index}"),
            "description": format!("{text}Revision {}.", if index == 0 { revision } else { 0 }),
            "inputSchema": { "type": "object", "properties": properties, "required": ["owner"] },
        })
    };
    manifests::manifest(&revision.to_string(), (0..tools).map(tool))
}

fn request(name: &str, manifest: &Value) -> ObserveRequest {
    ObserveRequest {
        name: name.to_owned(),
        manifest: manifest.to_string().into(),
        ..ObserveRequest::default()
    }
}

async fn timed<T>(times: &mut Vec<Duration>, call: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let result = call.await;
    times.push(start.elapsed());
    result
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

async fn repeats(connection: &Connection) {
    let request = request("repeated", &manifest(50, 0));
    let (mut health, mut reports) = (HealthClient::new(connection.transport()), connection.reports());
    let [mut empty, mut laden, mut observed] = [const { Vec::new() }; 3];
    // The daemon refuses a nameless report as soon as it has received it.
    let nameless = ObserveRequest { name: String::new(), ..request.clone() };
    for _ in 0..3000 {
        timed(&mut empty, health.check(HealthCheckRequest::default())).await.unwrap();
        timed(&mut laden, reports.observe(nameless.clone())).await.unwrap_err();
        timed(&mut observed, reports.observe(request.clone())).await.unwrap();
    }
    let [empty, laden, observed] = [empty, laden, observed].map(median_ms);
    println!("bare gRPC call: {empty:.3} ms empty, {laden:.3} ms carrying the manifest");
    let size = request.manifest.len() / 1000;
    println!(
        "identical {size} KB manifest: {observed:.3} ms, {:.2}x and {:.2}x of those",
        observed / empty,
        observed / laden
    );
}

async fn changes(connection: &Connection) {
    let mut reports = connection.reports();
    reports.observe(request("changing", &manifest(50, 0))).await.unwrap();
    let mut times = Vec::new();
    for revision in 1..=200 {
        let request = request("changing", &manifest(50, revision));
        let alerts = timed(&mut times, reports.observe(request)).await.unwrap().into_inner().alerts;
        let accept = SettleRequest { ids: vec![alerts[0].id.clone()], verdict: Verdict::Accept.into() };
        connection.operator().settle(accept).await.unwrap();
    }
    println!("changed manifest, stored durably with its alert: {:.2} ms", median_ms(times));
}

fn process_ms(home: &Home, arguments: &str, runs: usize) -> f64 {
    let run = |_| {
        let mut command = home.command("sentinelctl");
        let start = Instant::now();
        let input = fs::File::open(home.path.join("call.json")).unwrap();
        let status = command.args(arguments.split(' ')).stdin(input).stdout(Stdio::null()).status().unwrap();
        assert!(matches!(status.code(), Some(0 | 1)), "{arguments}");
        start.elapsed()
    };
    median_ms((0..runs).map(run).collect())
}

fn processes(home: &Home, stored: &str) {
    home.write("50.json", manifest(50, 0).to_string());
    println!("as processes, with {stored}:");
    let commands = [
        "--version",
        "status",
        "status --format jsonl",
        "observe 50.json --name repeated",
        "check 50.json",
        "show 1",
        "diff changing",
        "hook codex",
    ];
    for arguments in commands {
        println!("  sentinelctl {arguments}: {:.1} ms", process_ms(home, arguments, 51));
    }
    for arguments in ["alerts --server changing", "alerts --format jsonl", "alerts --open"] {
        println!("  sentinelctl {arguments}: {:.1} ms", process_ms(home, arguments, 3));
    }
}

fn limits(home: &Home) {
    for tools in [1_000, 10_000] {
        let observe = |revision| {
            home.write("large.json", manifest(tools, revision).to_string());
            process_ms(home, &format!("observe large.json --name large-{tools}"), 1)
        };
        let (first, changed, check) = (observe(0), observe(1), process_ms(home, "check large.json", 3));
        println!("{tools} tools: first sight {first:.0} ms, changed {changed:.0} ms, check {check:.0} ms");
    }
}

async fn fill(connection: &Connection) {
    let revisions = [0, 1].map(|number| manifests::revision(number, 100));
    for (server, manifest) in
        (0..1000).flat_map(|server| revisions.iter().map(move |manifest| (server, manifest)))
    {
        connection.reports().observe(request(&format!("server-{server}"), manifest)).await.unwrap();
    }
    let backlog = async || {
        let state = connection
            .operator()
            .status(StatusRequest::default())
            .await
            .unwrap()
            .into_inner()
            .daemon
            .unwrap();
        state.channels.iter().any(|channel| channel.backlog > 0)
    };
    while backlog().await {}
}

fn idle(daemon: &Running) {
    let process = format!("/proc/{}", daemon.child.id());
    let ticks = || -> u64 {
        let stat = fs::read_to_string(format!("{process}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
    };
    // Spare threads end after ten seconds, and the times of repeats are saved after thirty.
    std::thread::sleep(Duration::from_secs(32));
    let before = ticks();
    std::thread::sleep(Duration::from_secs(10));
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let resident: f64 =
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    println!(
        "idle after all of this: {:.1} MB resident, {} CPU ticks in 10 s",
        resident / 1024.0,
        ticks() - before
    );
}

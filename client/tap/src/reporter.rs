//! Writes what the observer found to the spool, and sees to it that a daemon reads it.

use std::{
    env,
    error::Error,
    fmt::Display,
    mem,
    time::{Duration, Instant, SystemTime},
};

use rustix::process::Pid;
use sentinel_core::Server;
use sentinel_proto::v1::{Activity, Call, Endpoint, ObserveRequest, Session};
use sentinel_sdk::{
    Paths, Setup, launch,
    process::Process,
    reports::Reports,
    spool::{Spool, unix_micros},
};
use sentinel_transport::{Definitions, Event, http::Login};

use crate::{
    Ancestors, Args,
    address::{Address, OWN_VARIABLES},
    package, say, tree,
};

/// Calls are written together, this long after the first of them.
const CALL_DELAY: Duration = Duration::from_secs(1);
const MAX_CALLS: usize = 4096;
/// A daemon takes a moment to listen, and one that cannot start should not be tried for every report.
const START_INTERVAL: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Reporter {
    setup: Setup,
    paths: Paths,
    spool: Spool,
    server: Server,
    command: Vec<String>,
    endpoint: Option<Endpoint>,
    login: Option<Login>,
    /// What has happened and is not yet written.
    activity: Activity,
    activity_since: Option<Instant>,
    reports: Reports,
    /// Why definitions were lost, until that is in the spool.
    losses: Vec<&'static str>,
    has_news: bool,
    daemon_started_at: Option<Instant>,
    has_complained: bool,
}

impl Reporter {
    pub fn open(args: &Args, ancestors: Ancestors, login: Option<Login>) -> Result<Self, Box<dyn Error>> {
        let server = Server::new(&args.name, args.scope.as_deref().unwrap_or_default())?;
        let setup = Setup::new(args.config.as_deref())?;
        let (settings, bad_edit) = match setup.settings() {
            Ok(settings) => (settings, None),
            Err(error) => (setup.salvaged_settings()?, Some(error)),
        };
        let paths = setup.paths(&settings)?;
        let mut reporter = Self {
            spool: Spool::new(&paths, &server),
            command: args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            endpoint: None,
            activity: Activity { session: Some(session(ancestors)), ..Activity::default() },
            activity_since: Some(Instant::now()),
            reports: Reports::new(&server)?,
            losses: Vec::new(),
            has_news: false,
            daemon_started_at: None,
            has_complained: false,
            login,
            setup,
            paths,
            server,
        };
        if let Some(error) = bad_edit {
            reporter.complain(format_args!("{error}. Going on with what can be read of it"));
        }
        reporter.write_activity();
        match reporter.redacted_endpoint(&args.address) {
            Ok(endpoint) => reporter.endpoint = Some(endpoint),
            Err(error) => reporter.complain(format_args!("the endpoint is not compared: {error}")),
        }
        reporter.settle(false);
        Ok(reporter)
    }

    fn redacted_endpoint(&self, address: &Address) -> Result<Endpoint, Box<dyn Error>> {
        let redactor = self.paths.redactor()?;
        let Some(url) = address.url() else { return Ok(redactor.command(&self.command).into()) };
        let mut endpoint = redactor.url(&url)?;
        endpoint.transport = Some(address.transport().to_owned());
        Ok(endpoint.into())
    }

    pub fn take(&mut self, event: Event, time: SystemTime) {
        match event {
            Event::Definitions(definitions) => self.report(definitions, time),
            Event::Unread(cause) => self.lose(cause),
            Event::Call { tool } => {
                self.activity.calls.push(Call { tool, unix_micros: unix_micros(time) });
                self.activity_since.get_or_insert_with(Instant::now);
                if self.activity.calls.len() >= MAX_CALLS {
                    self.write_activity();
                }
            }
        }
    }

    /// How long [`Self::settle`] can wait.
    pub fn patience(&self) -> Duration {
        match self.activity_since {
            Some(since) => CALL_DELAY.saturating_sub(since.elapsed()),
            None if self.losses.is_empty() => IDLE,
            None => START_INTERVAL,
        }
    }

    /// Writes what is due, and wakes the daemon for it.
    pub fn settle(&mut self, is_last: bool) {
        if is_last || self.patience().is_zero() {
            self.write_activity();
        }
        for cause in mem::take(&mut self.losses) {
            match self.spool.loss(cause) {
                Ok(()) => self.has_news = true,
                Err(_) => self.losses.push(cause),
            }
        }
        let may_start = self.daemon_started_at.is_none_or(|at| at.elapsed() > START_INTERVAL);
        if mem::take(&mut self.has_news) && !launch::knock(&self.paths) && may_start {
            self.daemon_started_at = Some(Instant::now());
            let started = launch::unattended(&self.setup, &self.paths).map_err(Box::<dyn Error>::from);
            if let Err(error) = started.and_then(|command| Ok(tree::start_daemon(command)?)) {
                self.complain(format_args!("reports wait in the spool, as sentineld did not start: {error}"));
            }
        }
    }

    fn report(&mut self, definitions: Definitions, time: SystemTime) {
        // So that an alert can tell which calls came before it.
        self.write_activity();
        let fresh_login = self.login.clone().filter(Login::is_fresh);
        let written = self.spool.report(ObserveRequest {
            manifest: definitions.manifest.into(),
            endpoint: self.endpoint.clone(),
            protocol_version: definitions.protocol_version,
            reauthenticated: fresh_login.is_some(),
            partial: definitions.partial,
            mid_session: definitions.mid_session,
            ..self.reports.stamp(time)
        });
        if !self.note(written) {
            self.lose("the tap could not write a listing to the spool");
        } else if let Some(Err(error)) = fresh_login.map(|login| login.acknowledge()) {
            self.complain(error);
        }
        // A server that has answered is installed and running.
        if self.reports.count() == 1
            && let Some(version) = package::version(&self.command)
        {
            self.activity.package_version = Some(version);
            self.activity_since = Some(Instant::now());
        }
    }

    fn write_activity(&mut self) {
        if self.activity_since.take().is_none() {
            return;
        }
        let activity = Activity {
            name: self.server.name.clone(),
            scope: self.server.scope.clone(),
            session_id: self.reports.session_id().to_owned(),
            ..mem::take(&mut self.activity)
        };
        let session = activity.session.clone();
        let written = self.spool.activity(activity);
        if !self.note(written) {
            self.activity.session = session;
        }
    }

    fn note(&mut self, written: Result<(), sentinel_sdk::Error>) -> bool {
        self.has_news |= written.is_ok();
        let name = self.server.name.clone();
        written.map_err(|error| self.complain(format_args!("{name} runs unwatched: {error}"))).is_ok()
    }

    fn lose(&mut self, cause: &'static str) {
        if !self.losses.contains(&cause) {
            self.losses.push(cause);
        }
    }

    /// Once, since clients keep a server's standard error in their logs.
    fn complain(&mut self, message: impl Display) {
        if !mem::replace(&mut self.has_complained, true) {
            say(message);
        }
    }
}

fn session(ancestors: Ancestors) -> Session {
    let process = |pid: Pid| Process::read(pid.as_raw_pid()).ok().map(Into::into);
    let mut variables: Vec<_> = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
    variables.retain(|name| !name.starts_with(OWN_VARIABLES));
    variables.sort();
    Session {
        started_at_unix_micros: unix_micros(SystemTime::now()),
        tap: process(ancestors.front),
        agent: ancestors.agent.and_then(process),
        variables,
    }
}

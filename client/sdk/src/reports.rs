//! Stamps the reports of one session, so that the daemon can order them and take one twice without harm.

use std::{io, time::SystemTime};

use sentinel_core::Server;
use sentinel_proto::v1::ObserveRequest;

use crate::spool::unix_micros;

pub struct Reports {
    server: Server,
    session_id: String,
    count: u64,
    last_observed: i64,
}

impl Reports {
    pub fn new(server: &Server) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { server: server.clone(), session_id: hex::encode(random), count: 0, last_observed: 0 })
    }

    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The next report, for the caller to put the definitions in.
    pub fn stamp(&mut self, time: SystemTime) -> ObserveRequest {
        self.count += 1;
        // The daemon orders reports by this, and one read can hold several.
        self.last_observed = unix_micros(time).max(self.last_observed + 1);
        ObserveRequest {
            name: self.server.name.clone(),
            scope: self.server.scope.clone(),
            report_id: Some(format!("{}-{}", self.session_id, self.count)),
            observed_at_unix_micros: Some(self.last_observed),
            session_id: Some(self.session_id.clone()),
            from_traffic: true,
            ..ObserveRequest::default()
        }
    }
}

//! The service that agents call.

use sentinel_proto::v1::{ObserveRequest, ObserveResponse, reports_server::Reports};
use tonic::{Request, Response, Status};

use super::Service;
use crate::{intake::Intake, spool};

#[tonic::async_trait]
impl Reports for Service {
    async fn observe(&self, request: Request<ObserveRequest>) -> Result<Response<ObserveResponse>, Status> {
        let intake = Intake::new(request.into_inner())?;
        if let Some(response) = intake.repeat(&self.0) {
            return Ok(Response::new(response));
        }
        let judged = self.0.blocking(|daemon| {
            // What a tap saw earlier must set the baseline, not this.
            spool::drain(daemon)?;
            intake.judge(daemon)
        });
        judged.await.map(Response::new)
    }
}

//! Serves `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::report::metrics::Metrics;
use crate::util::error::{Error, Result};

/// After a failure to accept, such as a lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(100);

/// The address that was bound, and the task that serves it.
pub async fn start(
    address: SocketAddr,
    metrics: Metrics,
    is_healthy: Arc<AtomicBool>,
) -> Result<(SocketAddr, impl Future<Output = ()>)> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::from(error)
            .context(format!("cannot listen on {address}"))
            .hint("choose another with --listen")
    })?;
    let bound = listener.local_addr()?;
    let serve = async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let (metrics, is_healthy) = (metrics.clone(), is_healthy.clone());
            let answer = move |request: Request<_>| {
                std::future::ready(Ok::<_, Infallible>(respond(
                    request.uri().path(),
                    &metrics,
                    is_healthy.load(Ordering::Relaxed),
                )))
            };
            // The timer ends a connection that sends no request.
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service_fn(answer)),
            );
        }
    };
    Ok((bound, serve))
}

fn respond(path: &str, metrics: &Metrics, is_healthy: bool) -> Response<String> {
    let (status, body) = match path {
        "/metrics" => metrics.text().map_or_else(
            |error| (StatusCode::INTERNAL_SERVER_ERROR, error.message),
            |text| (StatusCode::OK, text),
        ),
        "/healthz" if is_healthy => (StatusCode::OK, "ok\n".into()),
        "/healthz" => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the release records are not being followed\n".into(),
        ),
        _ => (
            StatusCode::NOT_FOUND,
            "there are only /metrics and /healthz\n".into(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static(prometheus::TEXT_FORMAT),
    );
    response
}

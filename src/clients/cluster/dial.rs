//! Puts kube's client together from its parts. Its ready-made one ignores a SOCKS proxy's
//! credentials, retries for minutes, and leaves Nagle's algorithm on, which holds back the end of a
//! large request.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::access::environment;
use super::tls::Tls;

/// For TCP, any proxy and TLS together. This is how long a cluster behind a firewall takes to fail.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Clients {
    /// Shares one connection where the server speaks HTTP/2. A handshake costs both sides more than
    /// most requests.
    pub for_previews: Client,
    /// Keeps to HTTP/1.1. A server may shed a shared connection at any time, and a write under way
    /// is not sent again.
    pub for_writes: Client,
}

/// For `server`, so far without a proxy or credentials. Its TLS settings are not read: those are a
/// [`Tls`].
pub fn config(server: Uri) -> Config {
    let mut config = Config::new(server);
    config.headers.push((
        USER_AGENT,
        HeaderValue::from_static(concat!("helm-drift/", env!("CARGO_PKG_VERSION"))),
    ));
    config
}

pub fn clients(config: &Config, tls: &Tls) -> Result<Clients, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = &config.proxy_url else {
        return clients_over(tcp, config, tls);
    };
    match proxy.scheme_str() {
        Some("http") => clients_over(tunnel(proxy, tcp)?, config, tls),
        Some("https") => clients_over(tunnel(proxy, tls.over(tcp, false))?, config, tls),
        _ => {
            let socks = SocksV5::new(proxy.clone(), tcp);
            match login(proxy) {
                Some((user, password)) => {
                    clients_over(socks.with_auth(user, password), config, tls)
                }
                None => clients_over(socks, config, tls),
            }
        }
    }
}

fn tunnel<Connector>(proxy: &Uri, connector: Connector) -> Result<Tunnel<Connector>, BoxError> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let Some((user, password)) = login(proxy) else {
        return Ok(tunnel);
    };
    Ok(tunnel.with_auth(
        format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        )
        .parse()?,
    ))
}

fn login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

fn clients_over<Connector>(
    connector: Connector,
    config: &Config,
    tls: &Tls,
) -> Result<Clients, BoxError>
where
    Connector: Service<Uri> + Clone + Send + Sync + 'static,
    Connector::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    Connector::Future: Send + 'static,
    Connector::Error: std::error::Error + Send + Sync + 'static,
{
    let client = |offers_http2: bool| -> Result<Client, BoxError> {
        let mut connector = TimeoutConnector::new(tls.over(connector.clone(), offers_http2));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(Client::new(service, &config.default_namespace))
    };
    // Helm and kubectl heed the same variable.
    Ok(Clients {
        for_previews: client(environment("DISABLE_HTTP2").is_none())?,
        for_writes: client(false)?,
    })
}

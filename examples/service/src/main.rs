//! Serves one model over HTTP.
//!
//! ```sh
//! cargo run --release --manifest-path examples/service/Cargo.toml -- MODEL [PORT [ADDRESS]]
//! curl '127.0.0.1:8080/predict?level=0.9' -d '{"depth": 30, "soil": "clay"}'
//! ```

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::process::ExitCode;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use knotwork::{Exec, Model};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

/// Room for a row of several thousand columns.
const MAX_BODY_BYTES: usize = 256 << 10;
const DEFAULT_PORT: u16 = 8080;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    level: Option<f64>,
}

/// Every thread holds a clone of `model`, which shares the one that was loaded. A row takes
/// microseconds, so it is scored right on the thread that read it.
async fn predict(State(model): State<Model>, options: Query<Options>, row: Bytes) -> Response {
    match model.answer_json(row, options.level) {
        Ok(answer) => Json(answer).into_response(),
        Err(error) => {
            (StatusCode::BAD_REQUEST, Json(json!({ "error": error.to_string() }))).into_response()
        }
    }
}

#[tokio::main]
async fn serve() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: knotwork-service MODEL [PORT [ADDRESS]]")?;
    let port = arguments.next().map_or(Ok(DEFAULT_PORT), |port| port.parse());
    let port = port.map_err(|_| "PORT must be a number from 0 to 65535")?;
    // The service has no authentication, so other machines reach it only if ADDRESS says so.
    let address: IpAddr = arguments.next().map_or(Ok(Ipv4Addr::LOCALHOST.into()), |a| a.parse())?;

    let model = Model::load(path)?;
    model.prepare(&Exec::default())?;
    let routes = Router::new()
        .route("/predict", post(predict))
        .route("/health", get("ok"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(model);

    let listener = TcpListener::bind((address, port)).await?;
    println!("listening on {}", listener.local_addr()?);
    let interrupted = async { tokio::signal::ctrl_c().await.unwrap_or_default() };
    Ok(axum::serve(listener, routes).with_graceful_shutdown(interrupted).await?)
}

fn main() -> ExitCode {
    serve()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

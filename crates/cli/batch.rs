//! Doing one thing to many sessions, and reporting each result.

use ptyhost_client::{Error, Result, Session};

use crate::exit_code::{self, ExitCode};
use crate::output::print::{self, ErrorJson};

/// Does `each` for all sessions side by side, and gives the results in their order.
pub async fn run_for_each<T: Send + 'static, F>(
    sessions: Vec<Session>,
    each: impl Fn(Session) -> F,
) -> Vec<Result<T>>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    /// Stays well within the usual limit of descriptors.
    const AT_ONCE: usize = 64;
    let permits = std::sync::Arc::new(tokio::sync::Semaphore::new(AT_ONCE));
    let mut tasks = Vec::new();
    for session in sessions {
        let permits = permits.clone();
        let work = each(session);
        tasks.push(tokio::spawn(async move {
            let _permit = permits.acquire().await;
            work.await
        }));
    }
    let mut results = Vec::new();
    for task in tasks {
        results.push(task.await.unwrap_or_else(|error| Err(Error::failed("finish", error))));
    }
    results
}

/// Prints each result, as lines or as one JSON array, and gives the first failure's code.
pub fn report_all<T: serde::Serialize>(
    results: Vec<Result<T>>,
    json: bool,
    show: impl Fn(&T) -> String,
) -> Result<ExitCode> {
    let code = results
        .iter()
        .find_map(|result| result.as_ref().err())
        .map_or(0, |error| exit_code::for_error(error, false));
    if json {
        let item = |result| match result {
            Ok(value) => serde_json::json!(value),
            Err(error) => serde_json::json!({ "error": ErrorJson::from(&error) }),
        };
        print::json(&results.into_iter().map(item).collect::<Vec<_>>())?;
    } else {
        for result in &results {
            match result {
                Ok(value) => print::line(show(value))?,
                Err(error) => print::note(error),
            }
        }
    }
    Ok(code)
}

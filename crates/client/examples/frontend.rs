//! A frontend in miniature: it starts a job, watches it, leaves, and finds it again.
//!
//! ```sh
//! cargo build && PTYHOST_BIN=target/debug/ptyhost cargo run -p ptyhost-client --example frontend
//! ```

use ptyhost_client::{Client, Pattern, Result, Spec, Typed, ViewEvent, ViewOptions, Wait};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::local()?;
    let job = r#"echo "Who is there?"; read name; echo "Hello, $name""#;
    let session = client.start(Spec::terminal(["sh", "-c", job])).await?;
    session.wait(Wait { pattern: Some(Pattern::new("there")?), ..Wait::default() }).await?;

    // A frontend that restarts needs only the id. The job has been silent since its question,
    // and the repaint comes from the host all the same.
    let session = client.find(session.id().as_str()).await?;
    let mut view = session.view(ViewOptions::default());
    while let Some(event) = view.next().await? {
        match event {
            ViewEvent::Liveness { state, output_since_attach } => {
                println!("the host is {state}; output since the attach: {output_since_attach}");
            }
            ViewEvent::Repaint(repaint) if repaint.last => {
                println!("repainted at offset {}", repaint.offset);
                session.send(Typed::line("world")).await?;
            }
            ViewEvent::Exit(exit) => println!("the job {exit}"),
            _ => {}
        }
    }
    println!("{}", session.screen(Default::default()).await?.text.trim_end());
    session.remove().await
}

//! A frontend in miniature: it starts a job, watches it, leaves, and finds it again.
//!
//! ```sh
//! cargo build && PTYHOST_BIN=target/debug/ptyhost cargo run -p ptyhost-client --example frontend
//! ```

use ptyhost_client::{Client, Result, Spec, ViewEvent, ViewOptions, Wait};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let client = Client::local()?;
    let job = r#"echo "Who is there?"; read name; echo "Hello, $name""#;
    let session = client.start(Spec::terminal(["sh", "-c", job])).await?;
    session.wait(Wait::matching("there")?).await?;

    // A frontend that restarts needs only the id. The job has been silent since its question,
    // and the repaint comes from the host all the same.
    let session = client.find(session.id().as_str()).await?;
    let (input, mut events) = session.view(ViewOptions::default()).split();
    while let Some(event) = events.next().await? {
        match event {
            ViewEvent::Liveness { state, output_since_attach } => {
                println!("the host is {state}; output since the attach: {output_since_attach}");
            }
            ViewEvent::Repaint(repaint) if repaint.last => {
                println!("repainted at offset {}", repaint.offset);
                input.send("world\r").await?;
            }
            ViewEvent::Exit(exit) => println!("the job {exit}"),
            _ => {}
        }
    }
    println!("{}", session.screen(Default::default()).await?.text.trim_end());
    session.remove().await
}

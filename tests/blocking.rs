//! A lock that another process holds stops neither a server's loop nor a caller's executor.

use ptyhost_client::Session;
use ptyhost_store::StateDir;

use crate::support::*;

#[test]
fn a_rename_that_waits_for_a_name_holds_up_nothing_else() {
    let world = World::new();
    world.start("running", "exec cat");
    world.start("ended", "true");
    world.await_gone("ended");
    for (old, new) in [("running", "one"), ("ended", "two")] {
        let name = new.parse().unwrap();
        let lock = StateDir::at(&world.state).unwrap().lock_name(&name).unwrap();
        block_on(async {
            let session: Session = world.client().find(old).await.unwrap();
            let meanwhile = async {
                for _ in 0..50 {
                    session.screen(Default::default()).await.unwrap();
                }
                assert_eq!(session.status().await.unwrap().handle(), old);
                drop(lock);
            };
            tokio::join!(session.rename(name), meanwhile).0.unwrap();
        });
        assert_eq!(world.status(new)["name"], new);
        world.run(&["status", old]).fails(3, old);
    }
}

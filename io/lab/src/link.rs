//! A network path to a server that can be cut.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::Result;

/// A TCP relay on loopback. Its client can be cut off while everyone else carries on.
pub struct Link {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// A connection carries nothing once this has changed.
    silences: AtomicUsize,
}

enum State {
    Up { connections: Vec<TcpStream> },
    Cut,
    Closed,
}

impl Link {
    pub(crate) fn to(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let state = Mutex::new(State::Up { connections: Vec::new() });
        let shared = Arc::new(Shared { state, changed: Condvar::new(), silences: 0.into() });
        let link = Self { address: listener.local_addr()?, shared: Arc::clone(&shared) };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let State::Up { connections } = &mut *shared.once_not_cut() else { return };
                // If the server is down the client is hung up on, as it would be without a relay.
                connections.extend(relay(client, server, &shared).into_iter().flatten());
            }
        });
        Ok(link)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What a client should take for the API server's URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Breaks every connection, and leaves new ones hanging until [`Link::mend`].
    pub fn cut(&self) {
        self.shared.set(State::Cut);
    }

    /// Drops all that is sent over the open connections from now on, and closes none. New ones work.
    pub fn silence(&self) {
        self.shared.silences.fetch_add(1, SeqCst);
    }

    /// Lets connections through again after [`Link::cut`].
    pub fn mend(&self) {
        self.shared.set(State::Up { connections: Vec::new() });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.set(State::Closed);
        // Wakes the accepting thread, so that it ends.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn once_not_cut(&self) -> MutexGuard<'_, State> {
        let state = self.changed.wait_while(self.lock(), |state| matches!(state, State::Cut));
        state.unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, next: State) {
        if let State::Up { connections } = std::mem::replace(&mut *self.lock(), next) {
            for connection in connections {
                let _ = connection.shutdown(Shutdown::Both);
            }
        }
        self.changed.notify_all();
    }
}

fn relay(
    client: TcpStream,
    server: SocketAddr,
    shared: &Arc<Shared>,
) -> io::Result<[TcpStream; 2]> {
    let server = TcpStream::connect(server)?;
    for (from, to) in [(&client, &server), (&server, &client)] {
        to.set_nodelay(true)?;
        let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
        let (shared, opened_at) = (Arc::clone(shared), shared.silences.load(SeqCst));
        thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            let is_silent = || shared.silences.load(SeqCst) != opened_at;
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                if !is_silent() && to.write_all(buffer.split_at(count).0).is_err() {
                    break;
                }
            }
            if !is_silent() {
                let _ = to.shutdown(Shutdown::Both);
            }
        });
    }
    Ok([client, server])
}

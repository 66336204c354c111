//! Free loopback ports for servers that must be told theirs in advance.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range from which the kernel numbers outgoing connections, so that none of those can
/// take a port while its server is down.
const CANDIDATES: Range<u16> = 21000..32000;

/// A TCP port that no other lab takes while this value lives, whether or not anything listens.
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    /// The UDP port of the same number serves as a lock between processes.
    _lock: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let try_reserve = |number| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            let lock = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok()?;
            Some(Self { address, _lock: lock })
        };
        let mut candidates = CANDIDATES;
        candidates.find_map(try_reserve).with_context(|| format!("no free port in {CANDIDATES:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_port_is_not_given_out_again() {
        let first = Port::reserve().unwrap();
        assert_ne!(Port::reserve().unwrap().address, first.address);
    }
}

//! Which running hosts a command asks for their status.

use weirhouse_ops::hosts::Hosts;

use crate::config::Config;

#[derive(clap::Args)]
pub struct Addresses {
    /// A host's admin address, such as 10.0.0.5:9712. Give one for each host [default: the config's]
    #[arg(long = "host", value_name = "ADDRESS")]
    addresses: Vec<String>,
}

impl Addresses {
    pub fn ask(&self, config: &Config) -> Hosts {
        let mut addresses = self.addresses.clone();
        if addresses.is_empty()
            && let Some(mut address) = config.admin.listen
        {
            if address.ip().is_unspecified() {
                address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
            }
            addresses.push(address.to_string());
        }
        Hosts::ask(&addresses, &config.streams)
    }
}

use weirhouse_sdk::prelude::*;

#[derive(Input)]
struct Hit<'a> { url: &'a str }

#[derive(Output)]
#[output(copy(ts, user_id))] // gathered by the host; these never enter the sandbox
struct Visit<'a> { host: &'a str }

#[view]
fn view(hit: Hit, visits: &mut Rows<Visit>) -> Result<(), Reject> {
    visits.push(Visit { host: hit.url.split('/').nth(2).ok_or("url has no host")? });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_host() {
        let mut visits = Rows::new();

        view(Hit { url: "https://shop.example/p/1" }, &mut visits).unwrap();

        assert_eq!(visits.iter().next().unwrap().host, "shop.example");
    }

    #[test]
    fn a_url_without_a_host_is_rejected() {
        let mut visits = Rows::new();

        let outcome = view(Hit { url: "nonsense" }, &mut visits);

        assert!(outcome.is_err());
    }
}

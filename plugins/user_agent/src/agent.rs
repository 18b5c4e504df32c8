//! Works out what a User-Agent header says, by the ua-parser project's rules.

use ua_parser::{Extractor, Regexes};
use weirhouse_sdk::Error;

/// The crate's `build.rs` writes this.
const RULES: &str = include_str!(concat!(env!("OUT_DIR"), "/rules.json"));

/// Parts of a bot's name, in lower case.
const BOT_WORDS: [&str; 5] = ["bot", "spider", "crawl", "headless", "phantomjs"];
/// How programs that are not browsers begin, in lower case.
const TOOLS: [&str; 12] = [
    "apache-httpclient/",
    "axios/",
    "curl/",
    "elb-healthchecker/",
    "go-http-client/",
    "java-http-client/",
    "kube-probe/",
    "libwww-perl/",
    "node-fetch",
    "postmanruntime/",
    "python",
    "wget/",
];
const CONSOLE_WORDS: [&str; 3] = ["playstation", "xbox", "nintendo"];
const TV_WORDS: [&str; 12] = [
    "smart-tv", "smarttv", "hbbtv", "appletv", "googletv", " tv ", " tv;", " tv)", "; aft",
    "bravia", "crkey", "roku",
];
const DESKTOP_WORDS: [&str; 4] = ["windows nt", "macintosh", "x11", "cros "];

/// What is not known is empty.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Agent {
    pub(crate) browser: String,
    pub(crate) browser_version: String,
    pub(crate) os: String,
    pub(crate) os_version: String,
    pub(crate) device: Device,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Device {
    #[default]
    Unknown,
    Desktop,
    Mobile,
    Tablet,
    Tv,
    Console,
    Bot,
}

impl Device {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::Desktop => "desktop",
            Self::Mobile => "mobile",
            Self::Tablet => "tablet",
            Self::Tv => "tv",
            Self::Console => "console",
            Self::Bot => "bot",
        }
    }
}

pub(crate) struct Rules {
    extractor: Extractor<'static>,
}

impl Rules {
    pub(crate) fn compile() -> Result<Self, Error> {
        let regexes: Regexes = serde_json::from_str(RULES)?;
        let extractor = Extractor::try_from(regexes)?;
        Ok(Self { extractor })
    }

    pub(crate) fn parse(&self, header: &str) -> Agent {
        let mut agent = Agent::default();
        if let Some(browser) = self.extractor.ua.extract(header) {
            agent.browser = browser.family.into_owned();
            agent.browser_version = version([browser.major, browser.minor, browser.patch]);
        }
        if let Some(os) = self.extractor.os.extract(header) {
            agent.os = os.os.into_owned();
            agent.os_version = version([&os.major, &os.minor, &os.patch].map(Option::as_deref));
        }

        let lowercase = header.to_ascii_lowercase();
        agent.device = device_of(&lowercase, &agent.os);
        if self.is_bot(header, &lowercase, &agent) {
            agent.device = Device::Bot;
        }
        agent
    }

    fn is_bot(&self, header: &str, lowercase: &str, agent: &Agent) -> bool {
        let has_bot_name = contains_any(&agent.browser.to_ascii_lowercase(), &BOT_WORDS);
        let is_tool = TOOLS.iter().any(|tool| lowercase.starts_with(tool));
        // A polite bot says where to read about it, which no browser does.
        let has_link = contains_any(lowercase, &["http://", "https://"]);
        if has_bot_name || is_tool || has_link {
            return true;
        }

        // The rules for bots expect those for models to have run, and would take a Cubot phone for one.
        let could_be_model = !matches!(agent.device, Device::Unknown | Device::Desktop);
        !could_be_model && self.extractor.dev.extract(header).is_some()
    }
}

fn version(numbers: [Option<&str>; 3]) -> String {
    let known = numbers.into_iter().map_while(|number| number);
    Vec::from_iter(known).join(".")
}

/// The rules know models and not their class, so that goes by the words that each class sends.
fn device_of(lowercase: &str, os: &str) -> Device {
    let is_android = lowercase.contains("android");
    let says_mobile = contains_any(lowercase, &["mobi", "iphone", "ipod", "opera mini"]);

    if contains_any(lowercase, &CONSOLE_WORDS) {
        Device::Console
    } else if contains_any(lowercase, &TV_WORDS) {
        Device::Tv
    } else if contains_any(lowercase, &["ipad", "tablet;", "kindle", "silk/"]) {
        Device::Tablet
    } else if says_mobile {
        Device::Mobile
    } else if is_android && lowercase.starts_with("mozilla/") {
        // Android's browsers say "Mobile" only on a phone. Its apps do not say.
        Device::Tablet
    } else if is_android || os == "iOS" {
        Device::Mobile
    } else if contains_any(lowercase, &DESKTOP_WORDS) {
        Device::Desktop
    } else {
        Device::Unknown
    }
}

fn contains_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOWS: &str = "Windows NT 10.0; Win64; x64";
    const PHONE: &str = "Linux; Android 14; K";

    /// A header as browsers built on Chromium send it.
    fn chromium(system: &str, ending: &str) -> String {
        let engine = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0";
        format!("Mozilla/5.0 ({system}) {engine} {ending}")
    }

    // This is one test, since compiling the rules takes seconds in a debug build.
    #[test]
    fn browsers_devices_and_bots_are_told_apart() {
        let rules = Rules::compile().unwrap();
        let ipad = "Mozilla/5.0 (iPad; CPU OS 18_6 like Mac OS X) AppleWebKit/605.1.15 \
                    (KHTML, like Gecko) Version/26.0 Mobile/15E148 Safari/604.1";
        let firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:144.0) Gecko/20100101 Firefox/144.0";
        let crawler = "Mobile Safari/537.36 (compatible; Googlebot/2.1; +http://bot.example)";

        for (header, expected) in [
            (
                chromium(WINDOWS, "Safari/537.36"),
                "Chrome|141.0.0|Windows|10|desktop",
            ),
            (
                chromium(WINDOWS, "Safari/537.36 Edg/141.0.3"),
                "Edge|141.0.3|Windows|10|desktop",
            ),
            (
                chromium(PHONE, "Mobile Safari/537.36"),
                "Chrome Mobile|141.0.0|Android|14|mobile",
            ),
            (
                chromium(PHONE, "Safari/537.36"),
                "Chrome|141.0.0|Android|14|tablet",
            ),
            (
                chromium("Linux; Android 9; CUBOT X19", "Mobile Safari/537.36"),
                "Chrome Mobile|141.0.0|Android|9|mobile",
            ),
            (
                chromium("Linux; Android 12; BRAVIA 4K", "Safari/537.36"),
                "Chrome|141.0.0|Android|12|tv",
            ),
            (chromium(PHONE, crawler), "Googlebot|2.1|Android|14|bot"),
            (ipad.into(), "Mobile Safari|26.0|iOS|18.6|tablet"),
            (firefox.into(), "Firefox|144.0|Linux||desktop"),
            ("curl/8.14.1".into(), "curl|8.14.1|||bot"),
            ("Scrapy".into(), "Scrapy||||bot"),
            (
                chromium("X11; Datanyze; Linux x86_64", "Safari/537.36"),
                "Datanyze||Linux||bot",
            ),
            (
                "Mozilla/5.0 (Linux; KFTT) Silk/3.6 Silk-Accelerated=true".into(),
                "Amazon Silk|3.6|Android||tablet",
            ),
            ("-".into(), "||||"),
        ] {
            let agent = rules.parse(&header);

            let values = [
                &agent.browser,
                &agent.browser_version,
                &agent.os,
                &agent.os_version,
                agent.device.name(),
            ];
            assert_eq!(values.join("|"), expected, "{header}");
        }
    }
}

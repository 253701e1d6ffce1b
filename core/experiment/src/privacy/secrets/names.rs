//! Which names of options, variables and headers announce a secret.

/// Also where they are joined to the word before, as in `PGPASSWORD`.
const ENDINGS: &str = "password passwd passphrase passcode secret token apikey accesskey secretkey \
    authkey privatekey credential credentials authorization cookie sshpass dbpass storepass keypass \
    passin passout passwords secrets creds bearer jwt rootpw bindpw adminpw dbpw";
/// Before `key` in an option's name. Any other makes it a key of a table or the like.
const KINDS_OF_KEY: &str = "api access secret private auth license licence encryption decryption \
    signing account app master session client subscription admin service shared hmac wandb \
    openai anthropic aws deploy preshared ssh gpg";
/// Before `token`: one of a language model, or a rate.
const OTHER_TOKENS: &str =
    "eos bos pad unk sep cls mask stop start end max min first last next per num n";
/// Before `key`: one of a table.
const OTHER_KEYS: &str = "sort primary foreign cache partition group join public";
/// Before `pass`, or joined to it: one of a renderer, a compiler or a filter, or another word.
const OTHER_PASSES: &str = "multi single one two three first second third last max min num n low \
    high band render forward backward compiler llvm opt by com sur over under";
/// Of files that hold a secret, or have nothing to do with one.
const EXTENSIONS: &str = "json txt pem key yaml yml toml ini conf cfg dat in inp";
/// As the first word they make a switch, which takes no value.
const SWITCHES: &str = "no ask prompt use skip disable enable require show print";
/// As the last word they say something about a secret, without being it.
const ABOUT: &str = "file files path dir name id ids type env var url uri stdin fd length len count \
    size limit budget mode policy command cmd helper prompt store backend ttl timeout list";
const SWITCH_VALUES: &str = "true false yes no on off none auto";
/// How well-known services begin their tokens.
const TOKEN_STARTS: &str = "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- hf_ sk- xoxb- xoxp- AKIA eyJ";

pub fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[derive(Clone, Copy)]
pub enum Hint {
    Sure,
    /// The word has other meanings, so that a number or a path is taken for harmless.
    Doubtful,
    /// Mostly something else, so that only a long, random value counts.
    Faint,
}

/// In lower case, split at punctuation and at `camelCase`, without numbers at their ends.
fn words_of(name: &[u8]) -> Vec<String> {
    let mut spaced = String::new();
    for (at, byte) in name.iter().enumerate() {
        if at > 0 && byte.is_ascii_uppercase() && name[at - 1].is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if byte.is_ascii_alphabetic() {
            byte.to_ascii_lowercase().into()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

pub fn hint(name: &[u8]) -> Option<Hint> {
    let mut words = words_of(name);
    let is_pair = words == ["key", "value"];
    words.pop_if(|last| last == "value" && !is_pair);
    let (last, earlier) = words.split_last()?;
    let before = earlier.last().map_or("", String::as_str);
    let is_variable = !name.iter().any(u8::is_ascii_lowercase);
    // Hugging Face's `--use_auth_token` takes the token.
    let is_switch = is_among(SWITCHES, &words[0]) && words != ["use", "auth", "token"];
    if is_among(ABOUT, last) || is_switch && name.starts_with(b"-") {
        return None;
    }
    let ending = ENDINGS.split(' ').find(|ending| last.ends_with(ending));
    let unless = |others: &str| (!is_among(others, before)).then_some(Hint::Doubtful);
    let is_telling = |word: &String| {
        is_among("password passwd secret apikey", word) || is_variable && word == "token"
    };
    let is_key = |pair: &[String]| is_among("api access", &pair[0]) && pair[1] == "key";
    match (ending, last.as_str()) {
        (Some("token"), _) => unless(OTHER_TOKENS),
        (Some("credential" | "credentials" | "creds" | "secrets" | "cookie" | "jwt"), _)
        | (None, "pw" | "auth" | "pat" | "psk") => Some(Hint::Doubtful),
        (Some(_), _) => Some(Hint::Sure),
        (None, "pass") => unless(OTHER_PASSES),
        (None, "keys" | "tokens") if is_among(KINDS_OF_KEY, before) => Some(Hint::Doubtful),
        // As in `PGPASS` and `DBPWD`.
        _ if last.strip_suffix("pass").is_some_and(|start| !is_among(OTHER_PASSES, start))
            || last.ends_with("pwd") && last != "oldpwd" =>
        {
            Some(Hint::Doubtful)
        }
        // As in Python's `sorted(rows, key=len)`, or in a URL.
        (None, "key") if name == b"key" => Some(Hint::Faint),
        (None, "key") if earlier.is_empty() || is_variable || is_among(KINDS_OF_KEY, before) => {
            unless(OTHER_KEYS)
        }
        // As in `SECRET_KEY_BASE`, `TOKEN_GITHUB` and `API_KEY_TEST`.
        _ if earlier.iter().any(is_telling) || earlier.windows(2).any(is_key) => {
            Some(Hint::Doubtful)
        }
        // As in a signed URL, or for a service that is not listed.
        _ => (is_among("sig signature", last) || last.ends_with("key")).then_some(Hint::Faint),
    }
}

impl Hint {
    pub fn covers(self, value: &[u8]) -> bool {
        let text = String::from_utf8_lossy(value).to_ascii_lowercase();
        let text = text.trim_matches(['"', '\'']);
        // As `2`, sort's `2,3n` or `400.000`.
        let is_short = text.len() <= 5 && text.matches(char::is_alphabetic).count() <= 2;
        let is_number = text.starts_with(|first: char| first.is_ascii_digit())
            && (is_short || text.contains('.') && text.parse::<f64>().is_ok());
        // A key in Base64 may begin with a slash too.
        let is_path = ["./", "../", "~/"].iter().any(|start| text.starts_with(start))
            || text.rsplit_once('.').is_some_and(|(_, end)| is_among(EXTENSIONS, end))
            || text.starts_with('/')
                && (text.contains('.') || !value.iter().any(u8::is_ascii_uppercase));
        let is_harmless = is_number || is_path || is_among(SWITCH_VALUES, text);
        match self {
            // As in `-DUSE_PASSWORD=ON`.
            Self::Sure => !text.is_empty() && !is_among("on off true false", text),
            Self::Doubtful => !text.is_empty() && !is_harmless,
            Self::Faint => {
                let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
                let is_random =
                    |part: &[u8]| part.len() >= 12 && part.iter().any(u8::is_ascii_digit);
                text.len() >= 16 && !is_harmless && parts.any(is_random)
            }
        }
    }
}

/// Whether a word is a token by its form alone.
pub fn is_token(word: &[u8]) -> bool {
    let rest = TOKEN_STARTS.split(' ').find_map(|start| word.strip_prefix(start.as_bytes()));
    // A name that people made up has short words.
    let is_random =
        |part: &[u8]| part.len() >= 16 && part.iter().any(|byte| !byte.is_ascii_lowercase());
    rest.is_some_and(|rest| rest.split(|byte| !byte.is_ascii_alphanumeric()).any(is_random))
}

/// The short option by which a well-known program takes a password.
pub fn password_option(word: &[u8]) -> Option<&'static [u8]> {
    match word.rsplit(|byte| *byte == b'/').next()? {
        b"mysql" | b"mysqldump" | b"mariadb" | b"sshpass" | b"mongosh" => Some(b"-p"),
        b"redis-cli" | b"redis-benchmark" => Some(b"-a"),
        b"ipmitool" | b"sqlcmd" => Some(b"-P"),
        _ => None,
    }
}

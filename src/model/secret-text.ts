/** Gives what stands in for a secret. */
export type Mask = (secret: string) => string

export const HIDDEN = '***'
export const hide: Mask = () => HIDDEN

/** Ends the name of a field, a variable or a flag whose value is a secret. */
export const SECRET_NAME = [
  'pass(?:word|wd|phrase)s?',
  '_(?:pass|pwd|secret)',
  'token',
  '(?:kube|talos)config',
  'credentials',
  '(?:user|network)[-_]?data(?:base64)?',
  '(?:private|certificate|client|access|api|secret|encryption)[-_]?key(?:[-_]?data)?',
  '(?:client|jwt|shared|encryption)[-_]?secret',
].join('|')
const NAME = `(?:${SECRET_NAME})`
const QUOTE = String.raw`\\{0,3}["']`
const SETTING = String.raw`(?:export )?["']?[\w.-]{0,64}${NAME}["']?`
/** What is masked already, a quoted value (also within another quotation), or else a word. */
const VALUE = String.raw`(?:\*{3}(?=[,}\]"])|"(?:[^"\\\n]|\\.){0,8192}"|'[^'\n]{0,8192}'|\\".{0,8192}?\\"|[^\s=]\S*)`
const URL_USER = String.raw`://[^\s/:"[]{0,256}:`
/** `image:tag@sha256:…` has no password. */
const URL_HOST = String.raw`(?=@(?!sha\d+:))`

/** Marks a key, user data, a kubeconfig, Talos's configuration, or a manifest with a Secret or user data in it. */
const SECRET_DOCUMENT =
  /-----BEGIN [A-Z\d ]{0,32}PRIVATE KEY|PRIVATE KEY-----|#cloud-config(?! [a-z]|['"`])|client-key-data\\?"?:|^machine:\r?$|\bkind\\?"?: ?\\?["']?(?:Secret|Config)\b(?! [a-z]+ )|\buserData(?:Base64)?\\?"?:/m
/** Where a message stops talking and starts to quote a document. */
const QUOTATION = /[{\n]|\\n|map\[|\b(?:apiVersion|(?<!user )data|stringData):/

/** The lines below `token: |`, or below a `credentials:` that has nothing beside it. */
const SECRET_BLOCK = new RegExp(
  String.raw`^(( *)(?:- )?${SETTING}:[ \t]*(?:[|>][-+\d]{0,2}[ \t]*)?(?:#.*)?(?:\r?\n){1,9}\2(?:[ \t]+|(?=- )))(\S[^]*?)(?=\r?\n(?!\2[ \t]|\2- |\r?\n)|(?![^]))`,
  'gim',
)
/** A secret within other text, after what announces it. */
const SECRET_WORD = new RegExp(
  [
    // A URL's password, which people also write with a bare `@` or `/`; a token as its user; its signature.
    String.raw`(?<=${URL_USER})(?:[^\s/"]{1,4096}|(?!\d+[/?])[^\s"@]{1,256})${URL_HOST}`,
    String.raw`(?<=https?://)[\w.~%-]{20,4096}(?=@[^\s/@]{1,256}(?:[\s/]|$))`,
    String.raw`(?<=[?&][\w-]{0,32}(?:${NAME}|signature|\bsig)=)[^\s&"']+`,
    // A flag's argument, a setting that has a line to itself, and one within a line.
    String.raw`(?<=--[\w-]{0,32}${NAME} {1,8})(?![\s-])${VALUE}`,
    String.raw`(?<=[ \t])(?![|>][-+\d]{0,2}[ \t]*(?:#.*)?$)(?=\S)(?<=^[ \t#-]{0,64}${SETTING}[ \t]{0,64}[:=][ \t]{1,64}).+`,
    String.raw`(?<=[=: \t])(?=\S)(?<=${NAME}(?:[ \t]{0,64}=|${QUOTE} ?:)[ \t]{0,64})(?![|>]\s)${VALUE}`,
    String.raw`(?<=[: ])(?<=(?:[{[,] ?|\\n {0,64})[\w.-]{0,64}${NAME}: ?|${NAME}:(?=\\?")|pass(?:word|wd):)(?=\S)${VALUE}`,
    String.raw`(?<=value: )(?<=name: ${SETTING}\s{1,64}value: ).+`,
    String.raw`(?<=\bAuthorization(?:${QUOTE})?: ?\[?(?:${QUOTE})?(?:Bearer|Basic) )[^\s"'\\\]]+`,
    // In a sentence, only what is no word: `cannot get token: timeout` holds no secret.
    String.raw`(?<=(?:pass(?:word|wd)|token): |\bBearer )(?=[^\s"']{0,4096}\d)(?=[^\s"']{0,4096}[a-z])[^\s"']{5,4096}[^\s"':.,;](?=[.,;]?(?:[\s"']|$))`,
    // A registry's login, and a URL that is itself a parameter.
    String.raw`(?<=${QUOTE}auth${QUOTE}: ?${QUOTE})[\w+/=]+`,
    String.raw`(?<=%3A%2F%2F[\w.~-]{0,256}%3A)[\w.~%-]{1,4096}(?=%40)`,
    // A JWT announces itself.
    String.raw`(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+`,
  ].join('|'),
  'gim',
)
/** Spares most text the slower searches above. */
const MAY_HOLD_SECRET_WORD = new RegExp(`@|%40|eyJ|auth|Bearer|sig(?:nature)?=|${SECRET_NAME}`, 'i')

/** On one line, or wrapped. */
const BASE64 = /(?<![A-Za-z\d+/])[A-Za-z\d+/]{32,}(?:\r?\n *[A-Za-z\d+/]+(?=[=\r\n]|$)){0,20000}={0,2}/g
/** What is compressed cannot be searched. */
const GZIP_IN_BASE64 = 'H4sI'

function encodesSecret(base64: string): boolean {
  if (base64.startsWith(GZIP_IN_BASE64)) return true
  const decoded = Buffer.from(base64, 'base64').toString('latin1')
  return maskValue(decoded, hide) !== decoded
}

function maskWords(text: string, mask: Mask): string {
  const rest = text.replace(BASE64, (word) => (encodesSecret(word) ? mask(word) : word))
  if (!MAY_HOLD_SECRET_WORD.test(rest)) return rest
  return rest
    .replace(SECRET_BLOCK, (_, heading: string, _indent, block: string) => heading + mask(block))
    .replace(SECRET_WORD, (word) => mask(word))
}

/** The value of a field. A document that holds secrets is hidden whole. */
export function maskValue(text: string, mask: Mask): string {
  return SECRET_DOCUMENT.test(text) ? mask(text) : maskWords(text, mask)
}

/** A message or a log line. Where it quotes a document that holds secrets, what it says before that stays. */
export function maskMessage(text: string, mask: Mask): string {
  const mark = text.search(SECRET_DOCUMENT)
  if (mark < 0) return maskWords(text, mask)
  const quoted = text.slice(0, mark).search(QUOTATION)
  const start = quoted < 0 ? mark : quoted
  return maskWords(text.slice(0, start), mask) + mask(text.slice(start))
}

/** Most reasons and messages. Every secret above needs a sign or a space before it, or is longer. */
const AT_MOST_A_WORD = /^[A-Za-z]{0,31}$/

/** Free text from a cluster, fit to be shown. Mask it before cutting it, or a cut secret goes unrecognised. */
export function maskText(text: string): string {
  return AT_MOST_A_WORD.test(text) ? text : maskMessage(text, hide)
}

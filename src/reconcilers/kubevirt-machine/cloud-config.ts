import yaml from 'js-yaml'
import {sameJson} from '../../model/merge-patch.js'
import {isRecord} from '../../model/object.js'
import {loadYaml, upTo} from '../../model/yaml/load.js'
import {SSH_USER} from '../../ssh/bootstrap-check.js'

type Mapping = Record<string, unknown>

/** A scalar that cloud-init's YAML 1.1 may read as other than text. It is written back just as it was. */
class Unquoted {
  constructor(readonly source: string) {}

  toString(): string {
    return this.source
  }

  get [Symbol.toStringTag](): string {
    return 'Unquoted'
  }
}

/** With aliases written out. A Secret holds 1 MiB. */
const MOST_BYTES = 8 * 2 ** 20
/** What becomes of an unquoted `{{ variable }}`, which YAML takes for a mapping, when it is written anew. */
const MANGLED_JINJA = '[object Object]'
const MAYBE_NOT_TEXT = /^(?:true|false|yes|no|on|off|[-+]?\.?\d[\w.:+-]*|[-+]?\.(?:inf|nan))$/i
const {types} = yaml as unknown as {types: Record<'binary' | 'bool' | 'float' | 'int' | 'null', yaml.Type>}

const schema = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [
    new yaml.Type('!unquoted', {
      kind: 'scalar',
      instanceOf: Unquoted,
      resolve: (source: string | null) => source !== null && MAYBE_NOT_TEXT.test(source),
      construct: (source: string) => new Unquoted(source),
      represent: String,
    }),
    types.null,
  ],
  explicit: [types.binary, types.bool, types.float, types.int],
})

function parse(text: string): Mapping | undefined {
  try {
    const [document, another] = loadYaml(text, {schema, spend: upTo(MOST_BYTES)})
    return another === undefined &&
      isRecord(document) &&
      !(document instanceof Unquoted) &&
      Object.keys(document).length > 0
      ? document
      : undefined
  } catch {
    return undefined
  }
}

function dump(value: unknown): string {
  return yaml.dump(value, {schema, lineWidth: -1, noRefs: true})
}

/** The comment lines at the top. They say what the rest is, and whether it is a Jinja template. */
function headerOf(text: string): string {
  return /^(?:[ \t]*(?:#.*|---[ \t]*)?\r?\n)*/.exec(text)?.[0] ?? ''
}

const isOurUser = (user: unknown): user is Mapping => isRecord(user) && user.name === SSH_USER

/** cloud-init also takes `users` as comma-separated names, or as a mapping from name to settings. */
function usersOf({users}: Mapping): unknown[] {
  if (Array.isArray(users)) return users
  if (typeof users === 'string') return users.split(',').map((name) => name.trim())
  if (!isRecord(users) || users instanceof Unquoted) return []
  if (typeof users.name === 'string') return [users]
  return Object.entries(users).flatMap(([name, settings]): unknown[] => {
    if (isRecord(settings) && !(settings instanceof Unquoted)) return [{name, ...settings}]
    return /^(true|yes|on|1)$/i.test(String(settings)) ? [name] : []
  })
}

/** The text around its `users`. Without any, that place is its end. */
function aroundUsers(text: string): {before: string; section?: string; after: string} {
  const ended = text.endsWith('\n') ? text : `${text}\n`
  const found = /^["']?users["']?[ \t]*:.*\r?\n(?:(?:[ \t#-].*)?\r?\n)*/m.exec(ended)
  if (!found) return {before: ended, after: ''}
  // Comments at the section's end are about whatever comes next.
  const section = found[0].replace(/(?<=\n)(?:#.*\r?\n|\r?\n)+$/, '')
  return {before: ended.slice(0, found.index), section, after: ended.slice(found.index + section.length)}
}

/** The usual edit, which needs no parsing: one more item in `users`. */
function withItem(text: string, user: Mapping): string {
  const {before, section, after} = aroundUsers(text)
  if (!section) return before + dump({users: [user]})
  const indent = /^([ \t]*)- /m.exec(section)?.[1] ?? ''
  return before + section + dump([user]).replace(/^(?=.)/gm, indent) + after
}

/** Ways to put `users` in, from the one that keeps most of the text to the one that keeps least. */
function* rewrites(text: string, wanted: Mapping, user: Mapping): Generator<string> {
  yield withItem(text, user)
  const {before, section, after} = aroundUsers(text)
  const [header, users] = [headerOf(text), dump({users: wanted.users})]
  yield before + users + after
  if (!section) yield header + users + text.slice(header.length)
  yield header + dump(wanted)
}

function sshUser(publicKey: string): Mapping {
  return {
    name: SSH_USER,
    gecos: 'CAPK User',
    sudo: 'ALL=(ALL) NOPASSWD:ALL',
    groups: 'users, admin',
    ssh_authorized_keys: [publicKey],
  }
}

/** What cloud-config means once it has the user that the SSH check logs in as. Nothing for any other data. */
function configWithSshUser(text: string, publicKey: string): {wanted: Mapping; user: Mapping} | undefined {
  const config = /^[ \t]*#cloud-config/m.test(headerOf(text)) ? parse(text) : undefined
  if (!config) return undefined
  const user = sshUser(publicKey)
  const others = usersOf(config)
  const at = others.findIndex(isOurUser)
  const wanted = {
    ...config,
    users: others.filter((other) => !isOurUser(other)).toSpliced(at < 0 ? others.length : at, 0, user),
  }
  return {wanted, user}
}

/**
 * Gives cloud-config the user that the SSH check logs in as, and gives nothing for any other data.
 * The text is edited rather than written anew, so comments and Jinja survive; each edit is proved by reading it back.
 */
export function withSshUser(text: string, publicKey: string): string | undefined {
  const edit = configWithSshUser(text, publicKey)
  if (!edit) return undefined
  const {wanted, user} = edit
  for (const rewrite of rewrites(text, wanted, user)) {
    if (!rewrite.includes(MANGLED_JINJA) && sameJson(parse(rewrite), wanted)) return rewrite
  }
  return undefined
}

function meaningOf(text: string, config: Mapping): unknown {
  const users = usersOf(config).map((user) =>
    isOurUser(user) ? {...user, ssh_authorized_keys: String(user.ssh_authorized_keys).trim()} : user,
  )
  return [headerOf(text).match(/#.*\S/g), {...config, users}]
}

/** Whether user data is the given cloud-config with the SSH user, in any layout. Each text is parsed just once. */
export function isWithSshUser(userData: string, text: string, publicKey: string): boolean {
  // That edit was proved when it was made, and parsing would be a tenth of a settled pass.
  if (userData === withItem(text, sshUser(publicKey))) return true
  const wanted = configWithSshUser(text, publicKey)?.wanted
  const actual = wanted && parse(userData)
  if (!wanted || !actual || userData.includes(MANGLED_JINJA)) return false
  // All unquoted variables parse alike, so only the text tells them apart.
  if (JSON.stringify(wanted).includes(MANGLED_JINJA)) return userData === withSshUser(text, publicKey)
  return sameJson(meaningOf(text, wanted), meaningOf(userData, actual))
}

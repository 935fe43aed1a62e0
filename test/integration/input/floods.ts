// Workload clusters that answer without end, or with what no API server would send.
import http2 from 'node:http2'
import {createServer} from 'node:https'
import {Readable} from 'node:stream'
import {gzipSync} from 'node:zlib'
import type {Authority} from '../../support/index.js'
import {serve} from './fronts.js'

const MIB = 2 ** 20
const SPACES = Buffer.alloc(MIB, ' ')
const BOMB = Buffer.concat(Array(1024).fill(gzipSync(SPACES)))
const DEEP = `{"items":${'['.repeat(8 * MIB)}${']'.repeat(8 * MIB)}}`
const DENSE = gzipSync(`{"items":[${'{},'.repeat(10 * MIB)}{}]}`)

type Answer = (reply: http2.Http2ServerResponse, url: URL) => unknown

function pour(reply: http2.Http2ServerResponse, chunk: (count: number) => Buffer | string) {
  let count = 0
  const source = new Readable({read: () => setImmediate(() => source.push(chunk(count++)))})
  source.pipe(reply.on('close', () => source.destroy()))
}

const json = (reply, body: object) => reply.end(JSON.stringify(body))
const zipped =
  (body: Buffer): Answer =>
  (reply) =>
    reply.writeHead(200, {'content-encoding': 'gzip'}).end(body)
const nameIn = ({pathname}: URL) => /\/nodes\/(.+)/.exec(pathname)?.[1]
const annotations = {padding: 'x'.repeat(20_000)}
const crowd = (from: number) =>
  Array.from({length: 500}, (_, at) => ({
    metadata: {name: `n${from * 500 + at}`, resourceVersion: '2', annotations},
  }))

/** A Node of this shape, asked for by name or in a list. */
const withNode =
  (fields: object): Answer =>
  (reply, url) => {
    const node = {metadata: {name: nameIn(url) ?? url.pathname.split('/')[1]}, ...fields}
    json(reply, nameIn(url) ? node : {items: [node]})
  }

/** An empty list, and then a watch that pours. */
const watching =
  (chunk: Parameters<typeof pour>[1]): Answer =>
  (reply, url) =>
    url.searchParams.has('watch')
      ? pour(reply, chunk)
      : json(reply, {items: [], metadata: {resourceVersion: '1'}})

export const FLOODS: Record<string, Answer> = {
  endless: (reply) => pour(reply, () => SPACES),
  'endless-error': (reply) => pour(reply.writeHead(500), () => SPACES),
  bomb: zipped(BOMB),
  'cut-gzip': zipped(BOMB.subarray(0, 100)),
  deep: (reply) => reply.end(DEEP),
  dense: zipped(DENSE),
  pages: (reply, url) => {
    const page = Number(url.searchParams.get('continue'))
    json(reply, {items: crowd(page), metadata: {continue: `${page + 1}`}})
  },
  'empty-pages': (reply) => json(reply, {items: [], metadata: {continue: 'more'}}),
  'endless-line': watching(() => SPACES),
  'endless-nodes': watching((count) =>
    crowd(count)
      .map((object) => `${JSON.stringify({type: 'ADDED', object})}\n`)
      .join(''),
  ),
  html: (reply) => reply.end('<html>\u001b[2J'),
  taints: withNode({spec: {taints: 5, providerID: {}}}),
  conditions: withNode({status: {conditions: [{type: 'Ready', status: 'False', message: {}}]}}),
  status: (reply) => json(reply.writeHead(403), {kind: 'Status', message: 'no', details: {causes: 5}}),
  discovery: (reply, {pathname}) =>
    json(reply.writeHead(/\/apis?$/.test(pathname) ? 200 : 404), {
      kind: 'APIGroupDiscoveryList',
      items: [null],
    }),
}

/** Each is served under `/NAME` or `/NAME-NUMBER`. */
export async function startFloods(authority: Authority, {speaksHttp2 = true} = {}) {
  const options = {...(await authority.serving()), allowHTTP1: true, maxSessionMemory: 500}
  const answer = (request, reply) => {
    const url = new URL(request.url, 'https://localhost')
    FLOODS[url.pathname.split('/')[1].replace(/-\d+$/, '')](
      reply.on('error', () => {}),
      url,
    )
  }
  const server = speaksHttp2 ? http2.createSecureServer(options, answer) : createServer(options, answer)
  return `https://localhost:${await serve(server)}`
}

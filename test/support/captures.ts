export * from './capture-files.js'
export * from './capture-servers.js'

<?php
// PHP's stomp extension, which speaks STOMP 1.0. See ../languages.test.ts.
[, $port, $scenario] = $argv;
set_error_handler(fn($level, $text) => throw new ErrorException($text));

function connect(array $headers = []): Stomp {
    global $port;
    $stomp = new Stomp("tcp://127.0.0.1:$port", 'guest', 'guest', $headers);
    $stomp->setReadTimeout(30);
    return $stomp;
}

function produce(string $destination, int $count): void {
    $stomp = connect();
    for ($n = 1; $n <= $count; $n++) $stomp->send($destination, "折扣 $n", ['receipt' => "sent-$n"]);
}

function take(Stomp $stomp): StompFrame {
    $frame = $stomp->readFrame() ?: throw new Exception('No message came. ' . $stomp->error());
    echo $frame->body, "\n";
    return $frame;
}

function consume(Stomp $stomp, int $count): void {
    for ($n = 1; $n <= $count; $n++) $stomp->ack(take($stomp), $n === $count ? ['receipt' => 'done'] : []);
}

function backlog(): void {
    produce('/queue/in', 200);
    $stomp = connect();
    // The extension's own prefetch is 1, with which frames never arrive back to back.
    $stomp->subscribe('/queue/in', ['activemq.prefetchSize' => '1000']);
    consume($stomp, 200);
}

function transaction(): void {
    produce('/queue/in', 1);
    $stomp = connect();
    $stomp->subscribe('/queue/in');
    foreach (['abort', 'commit'] as $ending) {
        $frame = take($stomp);
        $stomp->begin($ending);
        $stomp->ack($frame, ['transaction' => $ending]);
        $stomp->send('/queue/out', $ending, ['transaction' => $ending]);
        $stomp->$ending($ending, ['receipt' => $ending]);
    }
}

function durable(): void {
    $name = ['activemq.subscriptionName' => 'prices'];
    connect(['client-id' => 'shop'])->subscribe('/topic/prices', $name + ['receipt' => 'made']);
    produce('/topic/prices', 3);
    $stomp = connect(['client-id' => 'shop']);
    $stomp->subscribe('/topic/prices', $name);
    consume($stomp, 3);
}

$scenario();
